//! Settings, their defaults and their validation.

pub mod providers;
