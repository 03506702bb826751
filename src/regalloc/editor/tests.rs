//! The editor against a rebuild.
