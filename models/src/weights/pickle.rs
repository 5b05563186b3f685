//! candle's pickle machine, run one instruction at a time within limits.
//!
//! Left alone, it allocates whatever length a string declares, copies an object each time it is remembered or
//! recalled, and nests objects until the stack overflows.

use lip_autodiff::candle::pickle::{Object, Stack};

use crate::error::Fault;

/// The most objects that the instructions may build or copy. A tensor takes about 300.
const MOST_OBJECTS: usize = 1 << 23;
const MOST_DEPTH: usize = 64;

/// The object that a pickle describes. Classes and calls stay descriptions: nothing is run.
pub(super) fn parse(mut bytes: &[u8]) -> Result<Object, Fault> {
    const DAMAGED: &str = "its pickle is damaged, or uses instructions that state dicts do not need";
    let (mut stack, mut budget) = (Stack::empty(), MOST_OBJECTS);
    loop {
        let stopped = match *bytes {
            [0x80, protocol @ (3..), ..] => {
                let reason = format!("it uses pickle protocol {protocol}: save it without pickle_protocol");
                return Err(reason.into());
            }
            // A string that is longer than the file.
            [b'X', a, b, c, d, ..] if u32::from_le_bytes([a, b, c, d]) as usize > bytes.len() => {
                return Err(DAMAGED.into());
            }
            // An integer past 64 bits, such as the state of a random generator, becomes None.
            [0x8a, length @ (9..), ..] => {
                bytes = bytes.get(2 + usize::from(length)..).ok_or(DAMAGED)?;
                stack.read(&mut &b"N"[..])
            }
            _ => stack.read(&mut bytes),
        };
        if stopped.map_err(|_| DAMAGED)? {
            return Ok(stack.finalize().map_err(|_| DAMAGED)?);
        }
        // Whatever an instruction builds or copies is on top of the stack.
        if stack.stack().last().is_some_and(|top| !fits(top, &mut budget, MOST_DEPTH)) {
            let limits = format!("{MOST_OBJECTS} objects or {MOST_DEPTH} levels");
            return Err(format!("its pickle is past the limit of {limits}: save only the state dict").into());
        }
    }
}

/// Takes the object's size from `budget`, and says whether that and `depth` suffice.
fn fits(object: &Object, budget: &mut usize, depth: usize) -> bool {
    let text = match object {
        Object::Unicode(text) => text.len(),
        Object::Class { module_name, class_name } => module_name.len() + class_name.len(),
        _ => 0,
    };
    let (Some(left), Some(depth)) =
        (budget.checked_sub(1 + text / size_of::<Object>()), depth.checked_sub(1))
    else {
        return false;
    };
    *budget = left;
    let mut inner = |object: &Object| fits(object, budget, depth);
    match object {
        Object::Tuple(items) | Object::List(items) => items.iter().all(inner),
        Object::Dict(entries) => entries.iter().all(|(key, value)| inner(key) && inner(value)),
        Object::Reduce { callable, args } | Object::Build { callable, args } => {
            inner(callable) && inner(args)
        }
        Object::PersistentLoad(id) => inner(id),
        _ => true,
    }
}
