//! Queries of memory objects and images.

use ochre_icd_macros::entry_point;
use ochre_runtime::error::Result;
use ochre_runtime::memory::{ImageKind, Memory};

use super::Answer;
use crate::cl::*;
use crate::handle;

#[entry_point(clGetMemObjectInfo)]
pub fn query(memory: cl_mem, name: cl_mem_info) -> Result<Answer> {
    let memory = handle::get::<Memory>(memory)?;
    Ok(match name {
        CL_MEM_TYPE if memory.pipe.is_some() => Answer::uint(CL_MEM_OBJECT_PIPE),
        CL_MEM_TYPE => {
            Answer::uint(memory.image.map_or(CL_MEM_OBJECT_BUFFER, |image| image.kind as u32))
        }
        CL_MEM_FLAGS => Answer::ulong(memory.flags),
        CL_MEM_SIZE => Answer::size(memory.size()),
        CL_MEM_HOST_PTR => Answer::size(memory.host_address().unwrap_or(0)),
        CL_MEM_MAP_COUNT => Answer::uint(memory.map_count() as u32),
        CL_MEM_REFERENCE_COUNT => Answer::references(&memory),
        CL_MEM_CONTEXT => Answer::object(Some(&memory.context)),
        CL_MEM_ASSOCIATED_MEMOBJECT => Answer::object(memory.parent.as_ref()),
        CL_MEM_OFFSET => Answer::size(memory.offset()),
        CL_MEM_USES_SVM_POINTER => Answer::boolean(memory.uses_svm()),
        CL_MEM_DEVICE_ADDRESS_EXT => Answer::list(&memory.device_addresses()?),
        CL_MEM_PROPERTIES => Answer::properties(&memory),
        _ => return Answer::unknown(name),
    })
}

#[entry_point(clGetImageInfo)]
pub fn query_image(image: cl_mem, name: cl_image_info) -> Result<Answer> {
    let memory = handle::get::<Memory>(image)?;
    let image = memory.as_image()?;
    let size_if = |applies: bool, size| Answer::size(if applies { size } else { 0 });
    Ok(match name {
        CL_IMAGE_FORMAT => Answer::list(&[image.format.order, image.format.data_type]),
        CL_IMAGE_ELEMENT_SIZE => Answer::size(image.format.pixel_size()),
        CL_IMAGE_ROW_PITCH => Answer::size(image.declared_pitches[0]),
        CL_IMAGE_SLICE_PITCH => size_if(image.kind.has_slices(), image.declared_pitches[1]),
        CL_IMAGE_WIDTH => Answer::size(image.size[0]),
        CL_IMAGE_HEIGHT => size_if(image.kind.has_rows(), image.size[1]),
        CL_IMAGE_DEPTH => size_if(image.kind == ImageKind::Volume, image.size[2]),
        CL_IMAGE_ARRAY_SIZE => size_if(image.kind.is_array(), image.size[2]),
        CL_IMAGE_BUFFER => {
            Answer::object(memory.parent.as_ref().filter(|parent| parent.image.is_none()))
        }
        CL_IMAGE_NUM_MIP_LEVELS | CL_IMAGE_NUM_SAMPLES => Answer::uint(0),
        _ => return Answer::unknown(name),
    })
}
