//! Directories that are restored, copied, deleted or full, and what is kept in them.
