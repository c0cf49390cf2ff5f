// Functions, vtables and dispatch tables to hook. Those that need exact bytes are in subjects-*.s.
#include <cerrno>
#include <cstdarg>

#define KEEP __attribute__((noipa, used))

struct Adder {
    virtual long add(long a, long b);
    virtual long negate(long a);
};
long Adder::add(long a, long b) { return a + b; }
long Adder::negate(long a) { return -a; }
static Adder adder;
KEEP static long call_add(Adder* it, long a, long b) { return it->add(a, b); }
KEEP static long call_negate(Adder* it, long a) { return it->negate(a); }
KEEP static long add(long a, long b) { return call_add(&adder, a, b); }
KEEP static long negate(long a) { return call_negate(&adder, a); }

KEEP static long digits(long a, long b, long c, long d, long e, long f, long g, long h, long i) {
    return (((((((a * 10 + b) * 10 + c) * 10 + d) * 10 + e) * 10 + f) * 10 + g) * 10 + h) * 10 + i;
}

KEEP static double sum(int count, ...) {
    va_list list;
    va_start(list, count);
    double total = 0;
    while (count--) total += va_arg(list, double);
    va_end(list);
    return total;
}

KEEP static long double third(long a) { return a / 3.0L; }
KEEP static long check_third(long a, long) { return third(a) == a / 3.0L; }

KEEP static long swap_errno(long value, long) {
    long old = errno;
    errno = value;
    return old;
}

KEEP static long factorial(long n, long) {
    volatile long rest = n < 2 ? 1 : factorial(n - 1, 0);
    return n * rest;
}

KEEP static long thrower(long a) {
    if (a) throw a;
    return 0;
}
KEEP static long catcher(long a, long) {
    try {
        return thrower(a);
    } catch (long thrown) {
        return thrown + 1;
    }
}

KEEP static long run_callback(long (*callback)(), long) {
    volatile long one = 1;
    return callback() + one;
}

// An entry that starts as a resolver, and whose function calls through it again.
static volatile bool narrow;
static long resolver(long depth, long);
static long (*volatile dispatch_table[1])(long, long) = {resolver};
KEEP static long walk_wide(long depth, long) { return depth ? dispatch_table[0](depth - 1, 0) : 64; }
KEEP static long walk_narrow(long depth, long) { return depth ? dispatch_table[0](depth - 1, 0) : 32; }
KEEP static long resolver(long depth, long) {
    dispatch_table[0] = narrow ? walk_narrow : walk_wide;
    return dispatch_table[0](depth, 0);
}
KEEP static long set_narrow(long value, long) { return narrow = value; }
KEEP static long walk(long depth, long) { return dispatch_table[0](depth, 0); }

// A resolver whose choice cannot be read from its code.
KEEP static bool is_narrow() { return narrow; }
KEEP static long opaque_resolver(long depth, long) {
    dispatch_table[0] = is_narrow() ? walk_narrow : walk_wide;
    return dispatch_table[0](depth, 0);
}
