//! The OpenCL API, tested from the specification through the system's ICD loader.

#[macro_use]
mod support;

mod authors;
mod buffers;
mod cache;
mod callbacks;
mod command_buffers;
mod completion;
mod contexts;
mod crashes;
mod devices;
mod dialect;
mod events;
mod families;
mod faults;
mod float_modes;
mod handles;
mod image_commands;
mod kernels;
mod language;
mod large_grids;
mod launches;
mod linking;
mod loader;
mod machines;
mod maps;
mod model;
mod placement;
mod pointers;
mod printf;
mod process;
mod programs;
mod queues;
mod rectangles;
mod settings;
mod spirv;
mod stored;
mod svm;
mod textures;
mod threads;
mod transfers;
mod two_gpus;
