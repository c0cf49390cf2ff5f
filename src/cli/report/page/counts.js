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
      visit?.(instances, bytes);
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

  // For each group of classes, its {instances, bytes} in every snapshot.
  trends(groups) {
    const trends = groups.map(() => ({ instances: [], bytes: [] }));
    this.replay(this.snapshots.length - 1, (instances, bytes) => {
      groups.forEach((indices, at) => {
        trends[at].instances.push(indices.reduce((sum, index) => sum + instances[index], 0));
        trends[at].bytes.push(indices.reduce((sum, index) => sum + bytes[index], 0));
      });
    });
    return trends;
  }

  // A row for every class, with its counts in a snapshot.
  rows(snapshot) {
    const { instances, bytes } = this.at(snapshot);
    return this.classes.map(([name, loader], index) => ({ name, loader, instances: instances[index], bytes: bytes[index] }));
  }
}

const counts = new Counts(data.counts, data.snapshots);
const latest = counts.snapshots.length - 1;

function snapshotChart(snapshots, lines, options) {
  const when = (at) => `in snapshot ${snapshots[at].number}, ${time(snapshots[at].time_ms)}`;
  return chart(snapshots.map((snapshot) => snapshot.time_ms), lines, { when, ...options });
}

// The name without the address and serial number of a hidden class, as `analysis::names` has it.
const family = (name) => (name.endsWith("[]") ? name : name.split("/")[0].replace(/(\$\$Lambda).*/s, "$1"));

// A link to the page of a class.
function classLink(name, text = name) {
  return html("a", { href: href({ page: "class", name: family(name) }), title: text !== name && name }, code(text));
}
