// Constants that tell the library about the program that it is linked into.
//
// The compiler defines them for each program, and removes the branches that they rule out, even
// under -cl-opt-disable. A branch may therefore hold an instruction that only some processors have.
#pragma once

// The processor, as major * 1000 + minor * 100 + stepping: 10300 is gfx1030, and 9010 is gfx90a.
extern constant int __ochre_isa;
extern constant int __ochre_wave_size;
// The rest are 0 or 1, and follow the build options.
extern constant int __ochre_flush_f32;
extern constant int __ochre_unsafe_math;
extern constant int __ochre_correct_sqrt;
extern constant int __ochre_uniform_groups;
extern constant int __ochre_texture_units;
extern constant int __ochre_debug;
// Whether the library is for use with stock Clang.
extern constant int __ochre_exported;

enum { GFX8 = 8000, GFX9 = 9000, GFX940 = 9400, GFX10 = 10000, GFX11 = 11000, GFX12 = 12000 };
