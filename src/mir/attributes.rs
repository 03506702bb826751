//! What the IR module says about a function: its calling convention and attributes.

use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Attributes {
    /// As the IR spells it; empty for the C convention.
    pub convention: String,
    /// Keywords such as `nounwind` have an empty value; `uwtable(sync)` has the value `sync`.
    /// The pseudo-keywords `personality`, `varargs`, `scalable-signature` and `debug-info` describe the definition.
    pub values: BTreeMap<String, String>,
}

impl Attributes {
    pub fn has(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    pub fn optimises_for_size(&self) -> bool {
        self.has("optsize") || self.has("minsize")
    }

    fn needs_unwind_table(&self) -> bool {
        self.has("uwtable") || !self.has("nounwind") || self.has("personality")
    }

    pub fn needs_call_frame_information(&self) -> bool {
        self.needs_unwind_table() || self.has("debug-info")
    }
}
