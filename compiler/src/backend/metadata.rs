//! Edits the kernels' metadata in a linked code object.

use ochre_compiler_interface::binary::elf;
use rmpv::Value;

/// The key of a padding string that makes up for the removed bytes, so that nothing else in the
/// file moves.
const PADDING_KEY: &str = "ochre.padding";
/// MessagePack's tag for a string with a 32-bit length.
const STRING_32_TAG: u8 = 0xdb;

/// Removes `hidden_printf_buffer` from the kernels that never print. LLVM gives that argument to
/// every kernel of a program that prints anywhere, and it makes a launch slower.
///
/// Gives `None`, and changes nothing, if the note cannot be edited.
pub fn remove_printf_buffer(executable: &mut [u8], silent_kernels: &[Vec<u8>]) -> Option<()> {
    let range = elf::metadata_range(executable)?;
    let note = &mut executable[range];
    let mut root = rmpv::decode::read_value(&mut &*note).ok()?;
    for kernel in array(&mut root, "amdhsa.kernels")? {
        let is_silent = silent_kernels.iter().any(|name| kernel[".name"].as_slice() == Some(name));
        if is_silent && let Some(arguments) = array(kernel, ".args") {
            arguments.retain(|argument| {
                argument[".value_kind"].as_str() != Some("hidden_printf_buffer")
            });
        }
    }
    let Value::Map(entries) = &mut root else { return None };
    entries.push((PADDING_KEY.into(), Value::Nil));
    let mut edited = Vec::new();
    rmpv::encode::write_value(&mut edited, &root).ok()?;
    // Replace the final nil with a string that fills the note: a tag, a 32-bit length, and spaces.
    edited.pop();
    let length = note.len().checked_sub(edited.len() + 5)?;
    edited.push(STRING_32_TAG);
    edited.extend((length as u32).to_be_bytes());
    edited.resize(note.len(), b' ');
    note.copy_from_slice(&edited);
    Some(())
}

fn array<'a>(map: &'a mut Value, key: &str) -> Option<&'a mut Vec<Value>> {
    let Value::Map(entries) = map else { return None };
    match entries.iter_mut().find(|(name, _)| name.as_str() == Some(key))? {
        (_, Value::Array(items)) => Some(items),
        _ => None,
    }
}
