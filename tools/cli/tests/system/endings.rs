//! Status 0 means that the job was done whole.
