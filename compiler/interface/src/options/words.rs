//! Splits an option string into words, and quotes a word for use in one.

/// Splits at white space outside double quotes. Unlike a shell, this leaves `'a'`, `#x` and `\n` to
/// the preprocessor.
///
/// Double quotes group words and are removed. The exception is a definition such as
/// `-D NAME="text"`: quotes with no white space between them stay, and make a string literal.
pub fn split(text: &[u8]) -> Result<Vec<Vec<u8>>, String> {
    if text.contains(&0) {
        return Err("the options hold a zero byte".into());
    }
    let mut words: Vec<Vec<u8>> = Vec::new();
    let mut word: Option<Vec<u8>> = None;
    let mut rest = text;
    while let Some((&byte, after)) = rest.split_first() {
        rest = after;
        match byte {
            b'"' => {
                let (content, length) =
                    unquote(rest).ok_or("a double quote in the options is never closed")?;
                let word = word.get_or_insert_default();
                let is_definition =
                    word.starts_with(b"-D") || words.last().is_some_and(|last| last == b"-D");
                if is_definition
                    && word.contains(&b'=')
                    && !content.iter().any(u8::is_ascii_whitespace)
                {
                    word.push(b'"');
                    word.extend(&rest[..length]);
                } else {
                    word.extend(content);
                }
                rest = &rest[length..];
            }
            b'\\' if matches!(rest.first(), Some(b'"' | b' ')) => {
                word.get_or_insert_default().push(rest[0]);
                rest = &rest[1..];
            }
            _ if byte.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    words.extend(word);
    Ok(words)
}

/// Reads the text that follows an opening quote. Returns the content, and the number of bytes read,
/// including the closing quote.
fn unquote(text: &[u8]) -> Option<(Vec<u8>, usize)> {
    let mut content = Vec::new();
    let mut bytes = text.iter().copied().enumerate().peekable();
    loop {
        match bytes.next()? {
            (position, b'"') => return Some((content, position + 1)),
            (_, b'\\') => {
                let escaped = bytes.next_if(|&(_, next)| next == b'"' || next == b'\\');
                content.push(escaped.map_or(b'\\', |(_, byte)| byte));
            }
            (_, byte) => content.push(byte),
        }
    }
}

/// Quotes any bytes so that they are one word of an option string.
pub fn quote(word: &[u8]) -> Vec<u8> {
    let mut quoted = vec![b'"'];
    for &byte in word {
        if matches!(byte, b'"' | b'\\') {
            quoted.push(b'\\');
        }
        quoted.push(byte);
    }
    quoted.push(b'"');
    quoted
}
