use super::*;
use crate::run::State;
use proptest::prelude::*;
use std::collections::BTreeSet;

const ENDS: [State; 6] =
    [State::Succeeded, State::Succeeded, State::Succeeded, State::Failed, State::Partial, State::Cancelled];

/// For each job, the earlier ones that it needs. Job 0 is the root.
fn graphs() -> impl Strategy<Value = Vec<BTreeSet<usize>>> {
    let picks = prop::collection::vec(prop::collection::vec(any::<prop::sample::Index>(), 1..4), 1..14);
    picks.prop_map(|picks| {
        let needs = picks.iter().enumerate().map(|(at, picks)| picks.iter().map(|pick| pick.index(at + 1)).collect());
        [BTreeSet::new()].into_iter().chain(needs).collect()
    })
}

/// Names whose order is not that of the jobs.
fn name(job: usize) -> String {
    format!("j{}", 99 - job)
}

fn ancestors(needs: &[BTreeSet<usize>], job: usize) -> BTreeSet<usize> {
    needs[job].iter().flat_map(|need| ancestors(needs, *need).into_iter().chain([*need])).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
    /// The model knows only this: a job has run if all its ancestors have succeeded, and is blocked if one has ended otherwise.
    #[test]
    fn a_flow_agrees_with_a_simple_model(
        needs in graphs(),
        moves in prop::collection::vec((any::<prop::sample::Index>(), 0..ENDS.len()), 0..80),
    ) {
        let named = |job: usize| (name(job), needs[job].iter().copied().map(name).collect());
        let graph = Graph::of(&name(0), (1..needs.len()).map(named).collect());
        let (mut states, mut starts) = (States::new(), vec![0; needs.len()]);
        let mut moves = moves.into_iter();
        loop {
            for job in graph.due(&states).map(String::from).collect::<Vec<_>>() {
                starts[99 - job[1..].parse::<usize>().unwrap()] += 1;
                states.insert(job, State::Running);
            }
            let standings: BTreeMap<_, _> = graph.jobs().zip(graph.standings(&states, None)).collect();
            for job in 0..needs.len() {
                let above: Vec<_> = ancestors(&needs, job).into_iter().map(|other| states.get(&name(other))).collect();
                let expected = match () {
                    () if above.iter().all(|state| *state == Some(&State::Succeeded)) => Standing::Has(states[&name(job)]),
                    () if above.iter().flatten().any(|state| ENDS[3..].contains(state)) => Standing::Blocked,
                    () => Standing::Waiting,
                };
                prop_assert_eq!(standings[&*name(job)], expected);
                prop_assert_eq!(starts[job], i32::from(matches!(expected, Standing::Has(_))));
            }
            let unfinished: Vec<_> = (0..needs.len()).map(name).filter(|job| states.get(job).is_some_and(|state| *state != State::Succeeded)).collect();
            let state = graph.state(&states, None);
            prop_assert_eq!(state == State::Succeeded, unfinished.is_empty());
            prop_assert_eq!(state.is_open(), states.values().any(|state| state.is_open()));
            prop_assert_ne!(graph.state(&states, Some(Halt::Pause)), State::Running);
            if unfinished.is_empty() {
                break;
            }
            // A run that is at work ends, and one that has ended is retried. When the moves run out, all succeed.
            let (job, end) = moves.next().map_or((&unfinished[0], State::Succeeded), |(pick, end)| (pick.get(&unfinished), ENDS[end]));
            states.insert(job.clone(), if states[job] == State::Running { end } else { State::Running });
        }
        prop_assert_eq!(starts, vec![1; needs.len()]);
    }
}
