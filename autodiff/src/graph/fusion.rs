//! Simplifying a finished graph, so that fewer activations are stored.

use super::{Ids, Operation, Stage, Term};

/// How many terms that lead to the output read each stage. The input and the output count as read.
fn readers(stages: &[Stage]) -> Vec<usize> {
    let mut readers = vec![0; stages.len()];
    readers[0] += 1;
    readers[stages.len() - 1] += 1;
    for (index, stage) in stages.iter().enumerate().rev() {
        for term in stage.terms.iter().filter(|_| readers[index] > 0).collect::<Vec<_>>() {
            term.operation.partner().into_iter().chain([term.input]).for_each(|input| readers[input] += 1);
        }
    }
    readers
}

/// A smooth layer's derivatives read its value, and a measurement reads an embedding's cotangent.
fn needs_own_stage(term: &Term) -> bool {
    matches!(term.operation, Operation::Smooth(_) | Operation::Lookup { ids: Ids::Channel(_), .. })
}

/// Moves a plain sum into the stage that only copies it, so that it is never stored.
pub(super) fn fused(mut stages: Vec<Stage>) -> Vec<Stage> {
    let readers = readers(&stages);
    for index in 1..stages.len() {
        let expand = |term: &Term| {
            let source = &stages[term.input];
            let is_only_copied =
                term.operation == Operation::identity(source.shape) && readers[term.input] == 1;
            match is_only_copied && !source.relu && !source.terms.iter().any(needs_own_stage) {
                true => source.terms.clone(),
                false => vec![*term],
            }
        };
        stages[index].terms = stages[index].terms.iter().flat_map(expand).collect();
    }
    stages
}

pub(super) fn without_unused(stages: Vec<Stage>) -> Vec<Stage> {
    let readers = readers(&stages);
    let mut kept = Vec::new();
    let mut new_index = Vec::new();
    for (mut stage, readers) in stages.into_iter().zip(readers) {
        new_index.push(kept.len());
        if readers > 0 {
            for Term { input, operation } in &mut stage.terms {
                operation.partner_mut().into_iter().chain([input]).for_each(|at| *at = new_index[*at]);
            }
            kept.push(stage);
        }
    }
    kept
}
