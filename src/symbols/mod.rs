//! ELF images to addresses, sizes and demangled names.
