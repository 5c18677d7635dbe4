//! onceledger, through its public typed API, with its janitor running.

use std::path::Path;

use onceledger::{Attempt, Builder, Claim, Fingerprint, Scope};

use super::{Caller, Shape, Store};

pub struct Ours(pub Scope);

impl Ours {
    pub fn open(builder: Builder, path: &Path) -> Self {
        Self(builder.open(path).unwrap().scope("charges"))
    }
}

impl Store for Ours {
    fn connect(&self, shape: &Shape) -> Box<dyn Caller> {
        Box::new(OurCaller { scope: self.0.clone(), shape: shape.clone(), held: Vec::new() })
    }

    fn as_ours(&self) -> Option<&Ours> {
        Some(self)
    }
}

struct OurCaller {
    scope: Scope,
    shape: Shape,
    held: Vec<Attempt>,
}

impl OurCaller {
    fn request(&self, n: u64) -> (Vec<u8>, Fingerprint) {
        let key = (self.shape.key)(n);
        let fingerprint = Fingerprint::of_bytes(&key);
        (key, fingerprint)
    }
}

fn granted(claim: onceledger::Result<Claim>) -> Attempt {
    match claim {
        Ok(Claim::Granted(attempt)) => attempt,
        other => panic!("a new key gave {other:?}"),
    }
}

impl Caller for OurCaller {
    fn commit(&mut self, done: &[u64], new: &[u64]) {
        assert!(done.len() == self.held.len() && (done.is_empty() || new.is_empty()));
        let result = &*self.shape.result;
        match (done, new) {
            ([], &[n]) => {
                let (key, fingerprint) = self.request(n);
                self.held.push(granted(self.scope.claim(key, fingerprint)));
            }
            ([_], _) => self.held.remove(0).complete(result).unwrap(),
            ([], _) => {
                let claims = self.scope.claim_many(new.iter().map(|&n| self.request(n)));
                self.held.extend(claims.into_iter().map(granted));
            }
            _ => {
                let mut batch = self.scope.ledger().batch();
                self.held.drain(..).for_each(|attempt| batch.complete(attempt, result));
                batch.commit().into_iter().for_each(Result::unwrap);
            }
        }
    }

    fn replay(&mut self, n: u64) {
        let (key, fingerprint) = self.request(n);
        match self.scope.claim(key, fingerprint) {
            Ok(Claim::Completed(stored)) => {
                assert_eq!(stored.decode::<&str>().unwrap().len(), self.shape.result.len())
            }
            other => panic!("a completed key gave {other:?}"),
        }
    }
}
