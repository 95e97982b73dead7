//! Gathers the requests of many actions into few calls. Nothing waits for a batch to fill: one
//! grows only while earlier ones are in flight.

use crate::RemoteError;
use std::sync::Arc;
use tokio::sync::{Semaphore, mpsc, oneshot};

const MAX_IN_FLIGHT: usize = 4;

type Entry<Q, A> = (Q, u64, oneshot::Sender<Result<A, RemoteError>>);

pub struct Batches<Q, A>(mpsc::UnboundedSender<Entry<Q, A>>);

impl<Q: Send + 'static, A: Send + 'static> Batches<Q, A> {
    /// The weights in a batch add up to at most `limit`. `send` answers its questions in order.
    pub fn start<F>(limit: u64, send: impl Fn(Vec<Q>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<Vec<A>, RemoteError>> + Send + 'static,
    {
        let (sender, mut entries) = mpsc::unbounded_channel::<Entry<Q, A>>();
        let slots = Arc::new(Semaphore::new(MAX_IN_FLIGHT));
        tokio::spawn(async move {
            let mut held = None;
            while let Some(first) = match held.take() {
                None => entries.recv().await,
                held => held,
            } {
                let Ok(slot) = slots.clone().acquire_owned().await else { return };
                let (mut weight, mut batch) = (first.1, vec![first]);
                while held.is_none()
                    && let Ok(entry) = entries.try_recv()
                {
                    weight += entry.1;
                    if weight <= limit { batch.push(entry) } else { held = Some(entry) }
                }
                batch.retain(|entry| !entry.2.is_closed());
                let (questions, askers): (Vec<_>, Vec<_>) =
                    batch.into_iter().map(|it| (it.0, it.2)).unzip();
                let Some(answers) = (!questions.is_empty()).then(|| send(questions)) else {
                    continue;
                };
                tokio::spawn(async move {
                    let askers = askers.into_iter();
                    match answers.await {
                        Ok(answers) => {
                            askers.zip(answers).for_each(|(to, it)| drop(to.send(Ok(it))))
                        }
                        Err(fault) => askers.for_each(|to| drop(to.send(Err(fault.clone())))),
                    }
                    drop(slot);
                });
            }
        });
        Self(sender)
    }

    /// It is queued at once, so all that one thread asks before it waits can go together.
    pub fn ask(
        &self,
        question: Q,
        weight: u64,
    ) -> impl Future<Output = Result<A, RemoteError>> + use<Q, A> {
        let (sender, answer) = oneshot::channel();
        let _ = self.0.send((question, weight, sender));
        async { answer.await.unwrap_or(Err(RemoteError::Cancelled)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]
        #[test]
        fn each_question_gets_its_own_answer_from_a_batch_within_the_limit(
            weights in prop::collection::vec(1..100u64, 0..300),
        ) {
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            let answers = runtime.block_on(async {
                let batches = Batches::start(100, |batch: Vec<u64>| async move {
                    Ok(batch.iter().map(|&weight| (weight, batch.iter().sum::<u64>())).collect())
                });
                futures_util::future::try_join_all(weights.iter().map(|&it| batches.ask(it, it))).await
            });
            let answers = answers.unwrap();
            prop_assert_eq!(answers.iter().map(|it| it.0).collect::<Vec<_>>(), weights);
            prop_assert!(answers.iter().all(|it| it.1 <= 100));
        }
    }
}
