//! An operation on a queue, as a step at each of the keys that a store selected.

use crate::error::Result;
use crate::proto::{Answer, Name, Selection};

/// Takes `steps`, which must be lazy, until enough items are granted. An error is the answer only
/// if none was, since a grant must reach its caller.
pub(super) fn gather(
    selection: Selection,
    mut steps: impl Iterator<Item = Result<(Name, Answer)>>,
) -> Result<Answer> {
    let mut taken = Vec::new();
    while !matches!(selection, Selection::Due { limit, .. } if taken.len() == limit) {
        match steps.next() {
            Some(Ok((name, Answer::Granted(grant)))) => taken.push((name, grant)),
            Some(Ok((_, Answer::Later))) => return Ok(Answer::Later),
            Some(Ok(_)) => {}
            Some(Err(error)) if taken.is_empty() => return Err(error),
            Some(Err(_)) | None => break,
        }
    }
    Ok(Answer::Taken(taken))
}
