use super::*;

/// Each loop's steps, and the launches of its typical one.
fn loops(parts: &[Vec<u32>]) -> Vec<(usize, usize)> {
    let found = find(&parts.concat(), &[], &[], |part| part.len() >= 30, |part| part.len() as f64);
    found.iter().map(|it| (it.steps().count(), it.typical.len())).collect()
}

fn layers(first: u32, count: usize) -> Vec<u32> {
    Vec::from_iter(first..first + 10).repeat(count)
}

fn forward() -> Vec<u32> {
    [vec![1], layers(10, 12), vec![2]].concat()
}

fn training(setup: usize) -> Vec<u32> {
    [forward(), layers(20, 12), vec![3; setup], vec![4, 5, 4, 5, 6, 7, 8, 9]].concat()
}

#[test]
fn training_and_then_evaluation_are_two_loops() {
    let parts = [
        vec![3, 90, 91],
        training(200),
        training(0).repeat(39),
        [forward(), vec![50]].concat().repeat(400),
    ];
    assert_eq!(loops(&parts), [(40, 250), (400, 123)]);
}

#[test]
fn layers_that_two_loops_share_are_no_loop() {
    let layer = Vec::from_iter(10..14);
    let evaluation = [vec![1], layer.repeat(30), vec![2]].concat();
    let training = [evaluation.clone(), Vec::from_iter(20..80)].concat();
    for (trained, evaluated) in [(12, 30), (40, 40), (10, 400), (90, 20)] {
        let parts = [training.repeat(trained), [&evaluation[..], &[3]].concat().repeat(evaluated)];
        // The first step of evaluation can also be read as the end of training's last one.
        let found = find(&parts.concat(), &[], &[], |it| it.len() > 123, |it| it.len() as f64);
        assert_eq!(Vec::from_iter(found.iter().map(|it| it.typical.len())), [182, 123]);
        assert_eq!(found[0].steps().count(), trained);
        assert!(found[1].steps().count() >= evaluated - 1);
    }
}

#[test]
fn layers_are_no_steps_and_nor_are_epochs() {
    assert_eq!(loops(&[forward().repeat(4)]), [(4, 122)]);
    let epoch = [training(0).repeat(150), [vec![60], layers(70, 6)].concat().repeat(40)].concat();
    assert_eq!(loops(&[epoch.repeat(4)]), [(150, 250), (40, 61)].repeat(4));
}

#[test]
fn a_kernel_that_a_step_has_often_but_unevenly_makes_no_epoch_of_it() {
    let part = |it: u32| [vec![1], Vec::from_iter(20 * it + 10..20 * it + 18 + it % 4)].concat();
    let step = Vec::from_iter((0..200).flat_map(part));
    assert_eq!(loops(&[step.repeat(8)]), [(8, step.len())]);
}

#[test]
fn accumulated_gradients_make_one_step_and_a_rare_extra_kernel_does_not() {
    let batch = [forward(), layers(20, 12)].concat();
    assert_eq!(loops(&[[batch.repeat(4), Vec::from_iter(40..60)].concat().repeat(9)]), [(9, 988)]);
    assert_eq!(loops(&[[training(0).repeat(10), vec![99]].concat().repeat(6)]), [(60, 250)]);
}

/// The launches of each loop's typical step, where a kernel from 1000 on is as much work as 100.
fn with_heavy_kernels(kernels: &[u32]) -> Vec<usize> {
    let weight = |it: &u32| if *it >= 1000 { 100.0 } else { 1.0 };
    let found = find(kernels, &[], &[], |_| true, |part| kernels[part].iter().map(weight).sum());
    found.iter().map(|it| it.typical.len()).collect()
}

#[test]
fn a_few_launches_with_much_work_belong_to_the_step() {
    let batch = [forward(), layers(20, 12)].concat();
    for (batches, steps) in [(2, 3), (2, 30), (4, 6), (8, 30)] {
        let step = [batch.repeat(batches), vec![1000]].concat();
        assert_eq!(with_heavy_kernels(&step.repeat(steps)), [step.len()]);
    }
    let halves = [batch.clone(), vec![1000], batch.clone(), vec![3]].concat();
    assert_eq!(with_heavy_kernels(&halves.repeat(30)), [halves.len()]);
    // Sizes that take turns, and work that is rare, leave the steps as they are.
    let sizes = [1000, 1001, 1002].map(|it| [batch.clone(), vec![it]].concat()).concat();
    assert_eq!(with_heavy_kernels(&sizes.repeat(30)), [243]);
    assert_eq!(with_heavy_kernels(&[batch.repeat(40), vec![1000]].concat().repeat(6)), [242]);
}

#[test]
fn a_step_stays_one_while_its_sizes_choose_other_kernels() {
    let token = |index: u32| {
        forward().iter().map(|&it| if it == 15 { 100 + index / 5 } else { it }).collect()
    };
    assert_eq!(loops(&Vec::from_iter((0..32).map(token))), [(32, 122)]);
}

#[test]
fn a_record_that_breaks_off_leaves_the_steps_where_they_are() {
    let kernels = [training(0).repeat(5), forward()].concat();
    let found = find(&kernels, &[kernels.len()], &[], |_| false, |part| part.len() as f64);
    assert_eq!(found[0].bounds, [0, 250, 500, 750, 1000, 1250]);
}

#[test]
fn a_loop_that_ends_at_a_break_keeps_its_last_steps() {
    let logged = |step: &[u32]| [step.repeat(25), vec![99]].concat();
    let first = [logged(&[1, 2, 3]).repeat(2), [1, 2, 3].repeat(12)].concat();
    let kernels = [first.clone(), logged(&[4, 5, 6, 7]).repeat(9)].concat();
    let found = find(&kernels, &[first.len()], &[], |_| true, |part| part.len() as f64);
    assert_eq!(found.last().unwrap().bounds[0], first.len());
}

#[test]
fn epochs_are_no_steps_where_little_of_each_is_recorded() {
    let (train, check) = (training(0).repeat(9), [vec![60], layers(70, 6)].concat().repeat(9));
    let epoch = train.len() + check.len();
    let cuts = Vec::from_iter((0..4).flat_map(|it| [it * epoch + train.len(), (it + 1) * epoch]));
    let found =
        find(&[train, check].concat().repeat(4), &cuts, &[], |_| true, |part| part.len() as f64);
    assert_eq!(Vec::from_iter(found.iter().map(|it| it.typical.len())), [250, 61].repeat(4));
}

#[test]
fn a_kernel_that_comes_twice_in_a_step_is_no_anchor() {
    let step = |setup| {
        [vec![7], Vec::from_iter(100..1100), vec![7], vec![3; setup], Vec::from_iter(2000..2100)]
            .concat()
    };
    assert_eq!(loops(&[step(300), step(0).repeat(8), step(0)[..1002].into()])[0].1, 1102);
}

#[test]
fn a_kernel_at_even_distances_within_a_step_is_no_anchor() {
    assert_eq!(loops(&[[1, 2, 1, 3].repeat(50)]), [(50, 4)]);
    let later = [1, 2, 3, 1, 4, 3].repeat(50);
    assert_eq!(loops(&[[1, 2, 3, 1, 3].repeat(3), later])[0].1, 6);
    assert_eq!(loops(&[[9, 1, 2, 1, 2, 1, 2, 1, 2, 1].repeat(50)]), [(50, 10)]);
}

#[test]
fn short_loops_are_found_and_work_that_never_repeats_has_none() {
    assert_eq!(loops(&[vec![7; 500]]), [(500, 1)]);
    assert_eq!(loops(&[[1, 1, 2, 2].repeat(50)]), [(50, 4)]);
    assert_eq!(loops(&[Vec::from_iter(0..5000)]), []);
    assert_eq!(loops(&[]), []);
}
