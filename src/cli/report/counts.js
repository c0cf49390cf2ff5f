// The class counts that `counts.rs` packed. A snapshot is known here by its place in `snapshots`.
class Counts {
  constructor({ loaders, classes, snapshots, changes }, all) {
    this.classes = classes;
    const seen = new Map();
    this.loaders = loaders.map((name) => {
      seen.set(name, (seen.get(name) ?? 0) + 1);
      return name.replace(/.*\./, "") + (seen.get(name) > 1 ? ` #${seen.get(name)}` : "");
    });
    this.snapshots = snapshots.map((index) => all[index]);
    const text = atob(changes);
    this.packed = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) this.packed[at] = text.charCodeAt(at);
    this.kept = new Map();
  }

  // Replays the changes up to snapshot `last`, and calls `visit` after each snapshot.
  replay(last, visit) {
    const packed = this.packed;
    const instances = new Float64Array(this.classes.length);
    const bytes = new Float64Array(this.classes.length);
    let at = 0;
    // Sizes pass 32 bits, so this uses no bit operators on them.
    function unsigned() {
      let value = 0;
      for (let scale = 1; ; scale *= 128) {
        const byte = packed[at++];
        value += (byte & 127) * scale;
        if (!(byte & 128)) return value;
      }
    }
    const zigzag = (value) => (value & 1 ? -(value + 1) / 2 : value / 2);
    for (let snapshot = 0; snapshot <= last; snapshot++) {
      for (let left = unsigned(), index = 0; left > 0; left--) {
        index += unsigned();
        instances[index] += zigzag(unsigned());
        bytes[index] += zigzag(unsigned());
      }
      visit?.(bytes);
    }
    return { instances, bytes };
  }

  // {instances, bytes}, by class.
  at(snapshot) {
    if (!this.kept.has(snapshot)) {
      if (this.kept.size >= 8) this.kept.clear();
      this.kept.set(snapshot, this.replay(snapshot));
    }
    return this.kept.get(snapshot);
  }

  // The chart lines of some classes.
  trends(indices) {
    const lines = indices.map((index) => ({ name: this.classes[index][0], values: [] }));
    this.replay(this.snapshots.length - 1, (bytes) => {
      indices.forEach((index, line) => lines[line].values.push(bytes[index]));
    });
    return lines;
  }

  // A table row, ending in the class's index, for each class that `cells` has numbers for.
  rows(cells) {
    return this.classes.flatMap(([name, loader], index) => {
      const numbers = cells(index);
      return numbers ? [[name, this.loaders[loader], ...numbers, index]] : [];
    });
  }
}
