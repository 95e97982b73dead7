//! Gathers the requests of many actions into few calls. Nothing waits for a batch to fill: one
//! grows only while earlier ones are in flight.

use super::status::is_too_large;
use crate::RemoteError;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tonic::{Code, Status};

const MAX_IN_FLIGHT: usize = 4;

/// The inner error is the server's answer to the whole batch.
pub type Answer<A> = Result<Result<A, Status>, RemoteError>;
/// It is sent `None` if the question has to be asked again.
type Entry<Q, A> = (Q, u64, oneshot::Sender<Option<Answer<A>>>);

pub struct Batches<Q, A> {
    queue: mpsc::UnboundedSender<Entry<Q, A>>,
    /// Few servers advertise their real limit, so it is halved whenever a batch proves too large.
    limit: Arc<AtomicU64>,
}

impl<Q: Clone + Send + 'static, A: Send + 'static> Batches<Q, A> {
    /// The weights in a batch add up to at most `limit`. `send` answers its questions in order.
    pub fn start<F>(limit: u64, send: impl Fn(Vec<Q>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Answer<Vec<A>>> + Send + 'static,
    {
        // One blob that is refused for another reason must not put an end to batches.
        let floor = limit / 256;
        let (queue, mut entries) = mpsc::unbounded_channel::<Entry<Q, A>>();
        let batches = Self { queue, limit: Arc::new(limit.into()) };
        let (slots, limit) = (Arc::new(Semaphore::new(MAX_IN_FLIGHT)), batches.limit.clone());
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
                    match weight + entry.1 <= limit.load(Ordering::Relaxed) {
                        true => {
                            weight += entry.1;
                            batch.push(entry)
                        }
                        false => held = Some(entry),
                    }
                }
                batch.retain(|entry| !entry.2.is_closed());
                let (questions, askers): (Vec<_>, Vec<_>) =
                    batch.into_iter().map(|it| (it.0, it.2)).unzip();
                if !questions.is_empty() {
                    let (answers, limit) = (send(questions), limit.clone());
                    tokio::spawn(async move {
                        deliver(answers.await, askers, weight, (&limit, floor));
                        drop(slot);
                    });
                }
            }
        });
        batches
    }

    pub fn takes(&self, weight: u64) -> bool {
        weight <= self.limit.load(Ordering::Relaxed)
    }

    /// It is queued at once, so all that one thread asks before it waits can go together.
    pub fn ask(&self, question: Q, weight: u64) -> impl Future<Output = Answer<A>> + use<Q, A> {
        let queue = self.queue.clone();
        let enqueue = move || {
            let (sender, answer) = oneshot::channel();
            let _ = queue.send((question.clone(), weight, sender));
            answer
        };
        let mut answer = enqueue();
        async move {
            loop {
                match answer.await {
                    Ok(Some(answer)) => return answer,
                    Ok(None) => answer = enqueue(),
                    Err(_) => return Err(RemoteError::Cancelled),
                }
            }
        }
    }
}

fn deliver<A>(
    answers: Answer<Vec<A>>,
    askers: Vec<oneshot::Sender<Option<Answer<A>>>>,
    weight: u64,
    (limit, floor): (&AtomicU64, u64),
) {
    let (is_shared, askers) = (askers.len() > 1, askers.into_iter());
    match answers {
        Ok(Ok(answers)) => askers.zip(answers).for_each(|(to, it)| drop(to.send(Some(Ok(Ok(it)))))),
        Ok(Err(status)) => {
            let lower = match status.code() {
                Code::Unimplemented => Some(0),
                _ => Some(weight / 2).filter(|&it| it >= floor && is_too_large(&status)),
            };
            lower.iter().for_each(|&it| _ = limit.fetch_min(it, Ordering::Relaxed));
            let answer = || (lower.is_none() || !is_shared).then(|| Ok(Err(status.clone())));
            askers.for_each(|to| drop(to.send(answer())))
        }
        Err(fault) => askers.for_each(|to| drop(to.send(Some(Err(fault.clone()))))),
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
        fn each_question_gets_its_own_answer_from_a_batch_within_both_limits(
            weights in prop::collection::vec(1..100u64, 0..300),
            unadvertised in 99..1000u64,
        ) {
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            let answers = runtime.block_on(async {
                let batches = Batches::start(500, move |batch: Vec<u64>| async move {
                    Ok(match batch.iter().sum::<u64>() {
                        sum if sum > unadvertised => Err(Status::invalid_argument("too much")),
                        sum => Ok(batch.iter().map(|&weight| (weight, sum)).collect()),
                    })
                });
                futures_util::future::try_join_all(weights.iter().map(|&it| batches.ask(it, it))).await
            });
            let answers: Vec<_> = answers.unwrap().into_iter().map(Result::unwrap).collect();
            prop_assert_eq!(answers.iter().map(|it| it.0).collect::<Vec<_>>(), weights);
            prop_assert!(answers.iter().all(|it| it.1 <= 500));
        }
    }
}
