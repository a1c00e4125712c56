//! A SPIR-V module, and the values set for its specialisation constants.

use std::collections::BTreeMap;

use ochre_compiler_interface::Action;

use crate::error::Result;
use crate::lock::Mutex;

pub struct Il {
    pub bytes: Vec<u8>,
    constant_sizes: BTreeMap<u32, usize>,
    constants: Mutex<BTreeMap<u32, Vec<u8>>>,
}

impl Il {
    pub(super) fn new(bytes: &[u8]) -> Result<Self> {
        let summary = ochre_spirv::check(bytes)
            .map_err(|cause| error!(CL_INVALID_VALUE, "the SPIR-V module is refused: {cause}"))?;
        Ok(Self {
            bytes: bytes.to_vec(),
            constant_sizes: summary.constant_sizes,
            constants: Mutex::leaf(BTreeMap::new()),
        })
    }

    pub fn set_constant(&self, id: u32, value: &[u8]) -> Result<()> {
        let Some(&size) = self.constant_sizes.get(&id) else {
            refuse!(CL_INVALID_SPEC_ID, "the module has no specialisation constant with id {id}");
        };
        ensure!(
            value.len() == size,
            CL_INVALID_VALUE,
            "specialisation constant {id} has {size} bytes, not {}",
            value.len()
        );
        self.constants.lock().insert(id, value.to_vec());
        Ok(())
    }

    /// To a code object if it is to be linked too, and otherwise to a compiled object.
    pub(super) fn action(&self, links: bool) -> Action {
        let il = self.bytes.clone().into();
        let constants =
            self.constants.lock().iter().map(|(id, value)| (*id, value.clone().into())).collect();
        if links { Action::BuildIl { il, constants } } else { Action::CompileIl { il, constants } }
    }
}
