// One symbol for each way that a name can be written. A build with another PADDING has the same
// names at other addresses.
#ifndef PADDING
#define PADDING 1
#endif
#define KEEP __attribute__((noipa, used))

extern "C" KEEP int exported() {
    asm(".fill %c0, 1, 0x90" ::"i"(PADDING));
    return 1;
}
extern "C" {
KEEP static int plain_local() { return 2; }
}

#pragma GCC visibility push(hidden)
enum Barrier { none };
enum Mark { off, on };
struct Thing;

struct Shape {
    Shape(int);
    virtual int sides() const;
    virtual int corners();
    int scale(int);
    int scale(Thing*);
    int scale(Thing**);
    int operator()(int);
    bool operator<(const Shape&);
    int size;
};
KEEP Shape::Shape(int size) : size(size) {}
KEEP int Shape::sides() const { return 3; }
KEEP int Shape::corners() { return 4; }
KEEP int Shape::scale(int) { return 5; }
KEEP int Shape::scale(Thing*) { return 6; }
KEEP int Shape::scale(Thing**) { return 7; }
KEEP int Shape::operator()(int) { return 8; }
KEEP bool Shape::operator<(const Shape&) { return true; }

template <Barrier, Mark, bool> struct Closure {
    KEEP virtual void visit(Thing**) {}
    static long table[2];
};
template <Barrier b, Mark m, bool f> long Closure<b, m, f>::table[2];
template struct Closure<none, off, false>;
template struct Closure<none, on, false>;
template struct Closure<none, on, true>;

template <typename T> KEEP unsigned int convert(T) { return sizeof(T); }
template unsigned int convert(Thing*);
template unsigned int convert(Thing**);
template <unsigned long N> KEEP void sized() {}
template void sized<42>();

namespace {
KEEP int secret(int) { return 9; }
}
#pragma GCC visibility pop

// Its vtable is filled in by symbol, where that of Shape is filled in by offset.
struct Public {
    virtual int only();
};
int Public::only() { return 10; }

KEEP static int split(int) { return 11; }
KEEP static int split_part() asm("_ZL5spliti.part.0");
KEEP static int split_cold() asm("_ZL5spliti.cold");
static int split_part() { return 12; }
static int split_cold() { return 13; }
