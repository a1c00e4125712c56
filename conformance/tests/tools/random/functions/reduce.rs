//! Shrinks a function that fails, for as long as it still fails.

use super::source;
use super::tree::*;

/// `first_failure` gives the position of the first function in a list that fails.
pub fn reduce(
    mut function: Function,
    first_failure: impl Fn(&[Function]) -> Option<usize>,
) -> Function {
    const AT_ONCE: usize = 24;
    let length = |function: &Function| source::program(std::slice::from_ref(function)).len();
    loop {
        let longest = length(&function);
        let mut candidates = simpler_functions(&function);
        candidates.retain(|candidate| length(candidate) < longest);
        candidates.sort_by_cached_key(length);
        match candidates.chunks(AT_ONCE).find_map(|some| Some(some[first_failure(some)?].clone())) {
            Some(simpler) => function = simpler,
            None => return function,
        }
    }
}

/// Makes every list in which one item is replaced by one of its alternatives. An alternative may be
/// any number of items, including none.
fn vary<T: Clone>(items: &[T], alternatives: impl Fn(&T) -> Vec<Vec<T>>) -> Vec<Vec<T>> {
    let at = |position: usize| {
        let splice =
            move |middle: Vec<T>| [&items[..position], &middle, &items[position + 1..]].concat();
        alternatives(&items[position]).into_iter().map(splice)
    };
    (0..items.len()).flat_map(at).collect()
}

fn singly<T>(items: Vec<T>) -> Vec<Vec<T>> {
    items.into_iter().map(|item| vec![item]).collect()
}

fn simpler_operands(operands: &[Expression]) -> Vec<Vec<Expression>> {
    vary(operands, |operand| singly(simpler_expressions(operand)))
}

fn simpler_expressions(expression: &Expression) -> Vec<Expression> {
    let ty = expression.ty;
    let mut simpler = vec![Expression::constant(ty, 0)];
    for (of_group, index) in [(false, 0), (false, 1), (true, 0), (true, 1)] {
        simpler.push(Expression::new(ty, Kind::Input { of_group, index }, []));
    }
    let peers = expression.operands.iter().filter(|operand| operand.ty.components == ty.components);
    simpler.extend(peers.map(|operand| operand.clone().convert(ty)));
    simpler.extend(
        simpler_operands(&expression.operands)
            .into_iter()
            .map(|operands| Expression::new(ty, expression.kind, operands)),
    );
    simpler
}

fn simpler_blocks(block: &[Statement]) -> Vec<Vec<Statement>> {
    vary(block, |statement| {
        let mut simpler = vec![Vec::new()];
        // The body of a loop may hold a `break`, so it cannot stand alone.
        if let Action::If(_) = statement.action {
            simpler.extend(statement.blocks.iter().cloned());
        }
        for operands in simpler_operands(&statement.operands) {
            simpler.push(vec![Statement { operands, ..statement.clone() }]);
        }
        for blocks in vary(&statement.blocks, |inner| singly(simpler_blocks(inner))) {
            simpler.push(vec![Statement { blocks, ..statement.clone() }]);
        }
        simpler
    })
}

fn simpler_functions(function: &Function) -> Vec<Function> {
    let mut simpler = vec![Function { has_required_size: false, ..function.clone() }];
    for statements in simpler_blocks(&function.statements) {
        simpler.push(Function { statements, ..function.clone() });
    }
    let fewer_results = vary(&function.results, |_| vec![Vec::new()]);
    for results in fewer_results.into_iter().chain(simpler_operands(&function.results)) {
        simpler.push(Function { results, ..function.clone() });
    }
    simpler
}
