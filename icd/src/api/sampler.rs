//! Samplers.

use std::sync::Arc;

use ochre_compiler_interface::image::sampler_bits::*;
use ochre_icd_macros::entry_point;
use ochre_runtime::error::Result;
use ochre_runtime::kernel::Sampler;
use ochre_runtime::memory::Context;

use super::image;
use crate::cl::*;
use crate::handle;
use crate::info::Answer;
use crate::raw::Properties;

/// One of a sampler's three settings: each value in the API, with its bits in a kernel.
struct Setting {
    name: cl_sampler_info,
    /// The first is the default.
    values: &'static [(cl_uint, u64)],
}

const SETTINGS: [Setting; 3] = [
    Setting {
        name: CL_SAMPLER_NORMALIZED_COORDS,
        values: &[(CL_TRUE, NORMALIZED_COORDS), (CL_FALSE, 0)],
    },
    Setting {
        name: CL_SAMPLER_ADDRESSING_MODE,
        values: &[
            (CL_ADDRESS_CLAMP, ADDRESS_CLAMP),
            (CL_ADDRESS_NONE, ADDRESS_NONE),
            (CL_ADDRESS_CLAMP_TO_EDGE, ADDRESS_CLAMP_TO_EDGE),
            (CL_ADDRESS_REPEAT, ADDRESS_REPEAT),
            (CL_ADDRESS_MIRRORED_REPEAT, ADDRESS_MIRRORED_REPEAT),
        ],
    },
    Setting {
        name: CL_SAMPLER_FILTER_MODE,
        values: &[(CL_FILTER_NEAREST, FILTER_NEAREST), (CL_FILTER_LINEAR, FILTER_LINEAR)],
    },
];

impl Setting {
    fn encode(&self, value: Option<u64>) -> Result<u64> {
        let found = self
            .values
            .iter()
            .find(|(known, _)| value.is_none_or(|value| value == u64::from(*known)));
        let invalid = || {
            error!(
                CL_INVALID_VALUE,
                "sampler property {:#x} cannot be {:#x}",
                self.name,
                value.unwrap_or(0)
            )
        };
        found.map(|(_, bits)| *bits).ok_or_else(invalid)
    }

    fn decode(&self, sampler: u64) -> cl_uint {
        let mask = self.values.iter().fold(0, |mask, (_, bits)| mask | bits);
        self.values.iter().find(|(_, bits)| *bits == sampler & mask).map_or(0, |(value, _)| *value)
    }
}

#[entry_point(clCreateSampler)]
pub fn create(
    context: cl_context,
    normalized: cl_bool,
    addressing: cl_addressing_mode,
    filter: cl_filter_mode,
) -> Result<cl_sampler> {
    let values =
        [(normalized != CL_FALSE).into(), addressing, filter].map(|value| Some(value.into()));
    Ok(handle::publish(new(context, Ok(values))?))
}

#[entry_point(clCreateSamplerWithProperties)]
pub unsafe fn create_with_properties(
    context: cl_context,
    properties: *const cl_sampler_properties,
) -> Result<cl_sampler> {
    // SAFETY: `properties` is null or a property list.
    let properties = unsafe { Properties::read(properties) };
    let sampler =
        new(context, properties.values(SETTINGS.map(|setting| setting.name), CL_INVALID_VALUE))?;
    Ok(handle::publish_with(sampler, properties))
}

fn new(context: cl_context, values: Result<[Option<u64>; 3]>) -> Result<Arc<Sampler>> {
    let context = handle::get::<Context>(context)?;
    image::check_support(&context)?;
    let bits = SETTINGS
        .iter()
        .zip(values?)
        .map(|(setting, value)| setting.encode(value))
        .sum::<Result<u64>>()?;
    Ok(Arc::new(Sampler { bits, attachment: Default::default(), context }))
}

#[entry_point(clGetSamplerInfo)]
pub fn query(sampler: cl_sampler, name: cl_sampler_info) -> Result<Answer> {
    let sampler = handle::get::<Sampler>(sampler)?;
    Ok(match name {
        CL_SAMPLER_REFERENCE_COUNT => Answer::references(&sampler),
        CL_SAMPLER_CONTEXT => Answer::object(Some(&sampler.context)),
        CL_SAMPLER_PROPERTIES => Answer::properties(&sampler),
        _ => match SETTINGS.iter().find(|setting| setting.name == name) {
            Some(setting) => Answer::uint(setting.decode(sampler.bits)),
            None => return Answer::unknown(name),
        },
    })
}
