//! The JSON Schema of each report.

use crate::report::{changes::Comparison, explain::Explanation, stats::Stats, sweep::Sweep, view::View};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};

type Describe = fn() -> Schema;

pub const SCHEMAS: [(&str, Describe); 5] = [
    ("stats", schema::<Stats>),
    ("explain", schema::<Explanation>),
    ("view", schema::<View>),
    ("sweep", schema::<Sweep>),
    ("compare", schema::<Comparison>),
];

fn schema<T: JsonSchema>() -> Schema {
    SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<T>()
}
