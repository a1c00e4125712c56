// Declarations that programs need and Clang's table of built-ins lacks.
