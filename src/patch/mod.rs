//! Slots, detours and trampolines.
