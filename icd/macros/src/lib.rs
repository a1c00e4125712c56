//! The `#[entry_point]` attribute of `libochre.so`.

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;
use quote::{ToTokens, format_ident, quote};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Error, FnArg, GenericArgument, Ident, ItemFn, PathArguments, ReturnType, Token, Type};

/// Adds the C function of this name, which calls the Rust function through `boundary::call`.
///
/// The Rust function has the C function's parameters, except those that a whole family of calls
/// shares. Its types say which family it belongs to:
///
/// | The Rust function | The C function |
/// |---|---|
/// | Starts with an `Enqueue` | Starts with a queue, and ends with a wait list and an event |
/// | Returns `Result<()>` | Returns an error code |
/// | Returns `Result<Answer>` | Ends with the three parameters of a `clGet*Info` call |
/// | Returns any other `Result` | Returns a pointer, and ends with `errcode_ret` |
///
/// These words may follow the name:
///
/// | Word | Meaning |
/// |---|---|
/// | `works_without_memory` | It is allowed while the host is out of memory, as all queries are |
/// | `releases` | It is allowed then, and in a forked child too |
/// | `recorded` | Its `Enqueue` is made of the parameters that `clCommand*KHR` calls share |
/// | `no_error_code` | The C function returns only the value, or null |
#[proc_macro_attribute]
pub fn entry_point(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let parser = Punctuated::<Ident, Token![,]>::parse_separated_nonempty;
    let words: Vec<_> = syn::parse_macro_input!(arguments with parser).into_iter().collect();
    let function = syn::parse_macro_input!(item as ItemFn);
    expand(&words[0], &words[1..], &function).unwrap_or_else(Error::into_compile_error).into()
}

const OPTIONS: [&str; 4] = ["works_without_memory", "releases", "recorded", "no_error_code"];

fn expand(name: &Ident, options: &[Ident], function: &ItemFn) -> syn::Result<Tokens> {
    if let Some(unknown) = options.iter().find(|word| !OPTIONS.iter().any(|known| *word == known)) {
        return Err(Error::new(unknown.span(), format!("expected one of {OPTIONS:?}")));
    }
    let has = |option: &str| options.iter().any(|word| word == option);
    let Signature { mut parameters, arguments, subject } = signature(function, has("recorded"));
    let rust_name = &function.sig.ident;
    let mut body = quote!(#rust_name(#(#arguments),*));

    let value = value_type(function)?;
    let is_query = is_spelled(value, "Answer");
    let (result, conversion) = if has("no_error_code") {
        (quote!(#value), quote!(outcome.unwrap_or_default()))
    } else if is_query || is_spelled(value, "()") {
        (quote!(i32), quote!(crate::boundary::status(outcome)))
    } else {
        parameters.push(quote!(errcode_ret: *mut i32));
        (quote!(crate::handle::Handle), quote!(crate::boundary::created(outcome, errcode_ret)))
    };
    if is_query {
        parameters.push(quote!(room: usize, value: *mut std::ffi::c_void, size_ret: *mut usize));
        body = quote!(#body?.give(room, value, size_ret));
    }
    let needs = if has("releases") {
        quote!(Nothing)
    } else if is_query || has("works_without_memory") {
        quote!(Device)
    } else {
        quote!(DeviceAndMemory)
    };

    // A Rust function that has the C function's own name goes inside it.
    let (outside, inside) =
        if rust_name == name { (None, Some(function)) } else { (Some(function), None) };
    Ok(quote! {
        #outside

        #[allow(non_snake_case, unused_unsafe, clippy::too_many_arguments, clippy::unused_unit)]
        pub unsafe extern "C" fn #name(#(#parameters),*) -> #result {
            #inside
            // SAFETY: the application passes what the specification demands of this call.
            unsafe {
                let needs = crate::boundary::Needs::#needs;
                let outcome = crate::boundary::call(stringify!(#name), needs, #subject, || #body);
                #conversion
            }
        }
    })
}

/// The C function's parameters, and what it passes to the Rust function.
struct Signature {
    parameters: Vec<Tokens>,
    arguments: Vec<Tokens>,
    /// The first parameter, which leads to the context that hears of an error.
    subject: Tokens,
}

fn signature(function: &ItemFn, is_recorded: bool) -> Signature {
    let (mut parameters, mut arguments, mut last) = (Vec::new(), Vec::new(), None);
    let handle = quote!(crate::handle::Handle);
    for (index, input) in function.sig.inputs.iter().enumerate() {
        let FnArg::Typed(input) = input else { continue };
        let (name, kind) = (format_ident!("argument{index}"), &input.ty);
        if !is_spelled(kind, "Enqueue") {
            parameters.push(quote!(#name: #kind));
            arguments.push(quote!(#name));
        } else if is_recorded {
            parameters.push(quote!(#name: #handle, queue: #handle, properties: *const u64));
            last = Some(quote! {
                count: u32, awaited: *const u32, sync_point: *mut u32, mutable: *mut #handle
            });
            arguments.push(quote! {
                Enqueue::recorded(#name, queue, properties, count, awaited, sync_point, mutable)?
            });
        } else {
            parameters.push(quote!(#name: #handle));
            last = Some(quote!(count: u32, wait_list: *const #handle, event: *mut #handle));
            arguments.push(quote!(Enqueue::new(#name, count, wait_list, event)?));
        }
    }
    parameters.extend(last);
    let subject = if arguments.is_empty() { quote!(()) } else { quote!(argument0) };
    Signature { parameters, arguments, subject }
}

/// The `T` of the `Result<T>` that the function returns.
fn value_type(function: &ItemFn) -> syn::Result<&Type> {
    if let ReturnType::Type(_, result) = &function.sig.output
        && let Type::Path(result) = &**result
        && let Some(segment) = result.path.segments.last()
        && let PathArguments::AngleBracketed(generics) = &segment.arguments
        && let Some(GenericArgument::Type(value)) = generics.args.first()
    {
        return Ok(value);
    }
    Err(Error::new(function.sig.span(), "an entry point returns a `Result`"))
}

fn is_spelled(kind: &Type, text: &str) -> bool {
    kind.to_token_stream().to_string() == text
}
