//! Who may change a group's offsets.
