//! Repairs llc's count of a kernel's user SGPRs on the chips that need sixteen SGPRs set at launch.
//!
//! There llc pads the user SGPRs, and the workgroup ids follow the padding. Its text lists the arguments but not the
//! padding, so when it resumes, the kernel's header has the hardware put the ids where the code does not look. The
//! one other thing that llc adds to that count is the number of preloaded arguments, which these chips do not have.

use super::chip::Chip;
use super::info;
use super::registers::{sgpr, words};
use crate::mir::{Function, Record, Value};

const SET_AT_LAUNCH: usize = 16;
const USER: [&str; 9] = [
    "privateSegmentBuffer",
    "dispatchPtr",
    "queuePtr",
    "kernargSegmentPtr",
    "dispatchID",
    "flatScratchInit",
    "privateSegmentSize",
    "LDSKernelId",
    "implicitBufferPtr",
];
const SYSTEM: [&str; 4] = ["workGroupIDX", "workGroupIDY", "workGroupIDZ", "workGroupInfo"];
const FIRST_PRELOADED: &str = "firstKernArgPreloadReg";

pub fn state_padding(chip: &Chip, function: &mut Function) {
    let is_kernel = matches!(function.attributes.convention.as_str(), "amdgpu_kernel" | "spir_kernel");
    if !is_kernel || chip.wave_size != 32 || !chip.features.has("user-sgpr-init16-bug") {
        return;
    }
    let Some(Value::Record(mut arguments)) = function.target_info.get("argumentInfo").cloned() else { return };
    let count = |keys: &[&str]| -> usize {
        keys.iter().filter_map(|key| info::argument(function, key)).map(|reg| words(function.machine, reg).len()).sum()
    };
    let listed = count(&USER);
    let padding = SET_AT_LAUNCH.saturating_sub(listed + count(&SYSTEM));
    if padding == 0 || arguments.get(FIRST_PRELOADED).is_some() {
        return;
    }
    let name = format!("${}", function.machine.reg_name(sgpr(listed as u32)));
    let first = Record { fields: vec![("reg".into(), Value::Text(name))], is_inline: true };
    arguments.fields.push((FIRST_PRELOADED.into(), Value::Record(first)));
    info::set(function, "argumentInfo", Value::Record(arguments));
    info::set(function, "numKernargPreloadSGPRs", Value::Plain(padding.to_string()));
}
