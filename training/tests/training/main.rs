//! Readers, label noise and the loop.

mod arrays;
mod class_folders;
mod files;
mod fuzz;
mod options;
mod readers;
mod runs;
mod text;
