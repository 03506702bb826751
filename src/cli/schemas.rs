//! The JSON Schema of each report.

use crate::report::{
    bounds::Bounds, changes::Comparison, explain::Explanation, stats::Stats, sweep::Sweep, view::View,
};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};

type Describe = fn() -> Schema;

pub const SCHEMAS: [(&str, Describe); 6] = [
    ("stats", schema::<Stats>),
    ("explain", schema::<Explanation>),
    ("bound", schema::<Bounds>),
    ("view", schema::<View>),
    ("sweep", schema::<Sweep>),
    ("compare", schema::<Comparison>),
];

fn schema<T: JsonSchema>() -> Schema {
    SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<T>()
}
