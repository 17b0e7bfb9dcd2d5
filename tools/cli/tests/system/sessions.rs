//! Sessions that end badly or come back, as a subscriber sees them.
