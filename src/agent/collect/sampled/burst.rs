//! One configuration of the hardware sampler, which records a burst and then decodes it.
//!
//! Decoding a sample takes far longer than the hardware needs to write it, and one decode must take
//! all that has been written. So a burst is as long as its memory allows, and no longer.

use crate::agent::collect::counters::patiently;
use crate::agent::process::Agent;
use crate::config::SamplingPass;
use crate::ffi::os::HugePages;
use crate::journal::Samples;
use crate::nvidia::driver::Device;
use crate::nvidia::metric_host::{MetricHost, Profiler};
use crate::nvidia::pm_sampler::PmSampler;
use crate::nvidia::{Error, Result};
use std::time::{Duration, Instant};

/// The share of a burst's memory that the hardware's buffer gets. On an H100 its record of a sample
/// is a third to a half of the sample's size in an image.
const BUFFER_SHARE: f64 = 0.4;

pub struct Burst {
    agent: &'static Agent,
    sampler: PmSampler,

    device: Device,
    chip: String,
    pub pass: u32,
    pub interval: u64,
    metrics: Vec<String>,
    counts_switches: bool,
    /// In samples.
    capacity: u32,
    /// Kept for every burst, since mapping and unmapping it hold up the program's own threads.
    image: HugePages,
    began: Instant,
}

impl Burst {
    pub fn new(
        agent: &'static Agent,
        device: Device,
        pass: u32,
        SamplingPass { config, metrics, counts_switches }: &SamplingPass,
        (interval, halvings): (u64, u32),
    ) -> Result<Self> {
        let mut sampler = PmSampler::enable(agent.cupti, device)?;
        let memory = agent.config.sampling.memory as usize;
        let buffer = ((memory as f64 * BUFFER_SHARE) as usize).next_multiple_of(2 << 20);
        patiently(|| sampler.configure(config, buffer, interval))?;
        // CUPTI knows the size of a sample only once it has the configuration.
        let each = sampler.image_size(metrics, 64)? / 64 + 1;
        let capacity = (((memory - buffer) / each) >> halvings).clamp(256, 1 << 20);
        let image = HugePages::new(sampler.image_size(metrics, capacity as u32)?)?;
        let chip = agent.cupti.chip(device)?;
        Ok(Self {
            agent,
            sampler,
            device,
            chip,
            pass,
            interval,
            metrics: metrics.clone(),
            counts_switches: *counts_switches,
            capacity: capacity as u32,
            image,
            began: Instant::now(),
        })
    }

    pub fn start(&mut self) -> Result<()> {
        patiently(|| self.sampler.start())?;
        self.began = Instant::now();
        // The first sample reaches back to the set-up, and is thrown away.
        std::thread::sleep(Duration::from_nanos(2 * self.interval));
        Ok(())
    }

    pub fn age(&self) -> Duration {
        self.began.elapsed()
    }

    /// How long it can record, in nanoseconds.
    pub fn length(&self) -> u64 {
        self.interval * u64::from(self.capacity)
    }

    pub fn is_full(&self) -> bool {
        self.age() + Duration::from_millis(3) >= Duration::from_nanos(self.length())
    }

    /// Ends the burst, and evaluates its samples.
    pub fn finish(&mut self) -> Result<Samples> {
        // The last sample has to be completed too.
        std::thread::sleep(Duration::from_nanos(self.interval));
        self.sampler.stop()?;
        let expected =
            (self.age().as_nanos() as u64 / self.interval + 64).min(self.capacity.into());
        let size = self.sampler.image_size(&self.metrics, expected as u32)?.min(self.image.len());
        let image = &mut self.image[..size];
        self.sampler.clear(image)?;
        let times = self.agent.link.timed("decode samples", || self.sampler.decode(image))?;
        // Only samples that follow each other without a hole can be kept as lengths.
        let count = times
            .iter()
            .skip(1)
            .zip(times.iter().skip(2))
            .take_while(|(a, b)| a.end() == b.start)
            .count()
            + 1;
        let times = times.get(1..=count).ok_or(Error::Other(
            "the hardware completed no sample: it cannot count these metrics together, although \
             CUPTI accepts them"
                .into(),
        ))?;
        let values = self
            .agent
            .link
            .timed("evaluate samples", || self.evaluate(&self.image[..size], times.len()))?;
        let lengths = times.iter().map(|time| time.duration.min(u32::MAX.into()) as u32).collect();
        let (width, own) =
            (self.metrics.len(), self.metrics.len() - usize::from(self.counts_switches));
        let has_switch = |sample: &[f32]| sample[own..].iter().any(|&cycles| cycles > 0.0);
        let switches = values.chunks(width).zip(0..).filter(|(sample, _)| has_switch(sample));
        Ok(Samples {
            switches: switches.map(|(_, index)| index).collect(),
            device: self.agent.number_of(self.device),
            pass: self.pass,
            start: times[0].start,
            lengths,
            values: values.chunks(width).flat_map(|sample| &sample[..own]).copied().collect(),
        })
    }

    fn evaluate(&self, image: &[u8], count: usize) -> Result<Vec<f32>> {
        let (cupti, chip, metrics) = (self.agent.cupti, &self.chip, &self.metrics);
        let threads =
            std::thread::available_parallelism().map_or(1, usize::from).div_ceil(2).min(8);
        let (mut values, each) = (vec![f32::NAN; count * metrics.len()], count.div_ceil(threads));
        let part = |(index, values): (usize, &mut [f32])| {
            let host = MetricHost::of(Profiler::Sampler, cupti, chip, &[])?;
            for (sample, values) in (1 + index * each..).zip(values.chunks_mut(metrics.len())) {
                values
                    .iter_mut()
                    .zip(host.evaluate(metrics, image, sample)?)
                    .for_each(|(to, value)| *to = value as f32);
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let parts = values.chunks_mut(each * metrics.len()).enumerate();
            let running: Vec<_> = parts.map(|it| scope.spawn(move || part(it))).collect();
            running.into_iter().try_for_each(|thread| {
                thread.join().unwrap_or(Err(Error::Other("evaluating panicked".into())))
            })
        })?;
        Ok(values)
    }
}
