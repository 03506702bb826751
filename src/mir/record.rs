//! Structured data that a function carries for llc, or for its target alone.

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// A number, boolean or keyword: printed as it is.
    Plain(String),
    /// Free text: printed in quotes where YAML needs them.
    Text(String),
    Slot(super::Slot),
    List(Vec<Value>),
    Record(Record),
}

/// Named fields in their order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub fields: Vec<(String, Value)>,
    /// Prints between braces.
    pub is_inline: bool,
}

impl Value {
    pub fn as_str(&self) -> Option<&str> {
        if let Value::Plain(text) | Value::Text(text) = self { Some(text) } else { None }
    }
}

impl Record {
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.fields.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    pub fn integer(&self, key: &str) -> Option<i64> {
        self.text(key)?.parse().ok()
    }

    /// Exactly the fields of `defaults`, in their order, with the values that are given here.
    pub fn completed(self, defaults: &[(&str, &str)]) -> Result<Record, String> {
        if let Some((unknown, _)) = self.fields.iter().find(|(key, _)| !defaults.iter().any(|(known, _)| known == key))
        {
            return Err(format!("unknown key '{unknown}'"));
        }
        let field = |&(key, default): &(&str, &str)| {
            (key.to_owned(), self.get(key).cloned().unwrap_or_else(|| Value::Plain(default.into())))
        };
        Ok(Record { fields: defaults.iter().map(field).collect(), is_inline: false })
    }

    pub fn set(&mut self, key: &str, value: impl ToString) {
        let value = Value::Plain(value.to_string());
        match self.fields.iter_mut().find(|(name, _)| name == key) {
            Some(field) => field.1 = value,
            None => self.fields.push((key.to_owned(), value)),
        }
    }
}
