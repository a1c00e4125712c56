//! Edits the kernels' metadata in a linked code object.

use ochre_compiler_interface::binary::elf;
use rmpv::Value;

/// Takes the place of what is removed, so that nothing else in the file moves.
const PADDING_KEY: &str = "ochre.padding";

/// LLVM gives `hidden_printf_buffer` to every kernel of a program that prints, and it makes a
/// launch slower.
pub fn remove_printf_buffer(executable: &mut [u8], silent_kernels: &[Vec<u8>]) -> Option<()> {
    let range = elf::metadata_range(executable)?;
    let note = &mut executable[range];
    let mut root = rmpv::decode::read_value(&mut &*note).ok()?;
    for kernel in array(&mut root, "amdhsa.kernels")? {
        if silent_kernels.iter().any(|name| kernel[".name"].as_slice() == Some(name)) {
            let is_buffer =
                |argument: &Value| argument[".value_kind"].as_str() == Some("hidden_printf_buffer");
            array(kernel, ".args")
                .into_iter()
                .for_each(|arguments| arguments.retain(|argument| !is_buffer(argument)));
        }
    }
    let Value::Map(entries) = &mut root else { return None };
    entries.push((PADDING_KEY.into(), Value::Nil));
    let mut edited = Vec::new();
    rmpv::encode::write_value(&mut edited, &root).ok()?;
    // The nil becomes a string with a 32-bit length.
    edited.pop();
    let length = note.len().checked_sub(edited.len() + 5)?;
    edited.push(0xdb);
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
