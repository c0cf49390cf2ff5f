// A library that knows nothing of hooks, and exports one function.
#pragma GCC visibility push(hidden)

struct Shape {
    virtual long area() const = 0;
};

struct Square : Shape {
    explicit Square(long side) : side(side) {}
    long area() const override { return side * side; }
    long side;
};

struct Canvas {
    __attribute__((noipa)) long draw(const Shape& shape, long copies) {
        return ink += shape.area() * copies;
    }
    long ink = 0;
};

#pragma GCC visibility pop

extern "C" long paint(long squares) {
    Canvas canvas;
    for (long side = 1; side <= squares; side++) canvas.draw(Square(side), 2);
    return canvas.ink;
}
