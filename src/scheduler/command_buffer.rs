//! Command buffers: commands that are recorded once and enqueued many times.
//!
//! The commands run in the order in which they were recorded, which satisfies any sync points.

use std::sync::{Arc, Weak};

use super::{Event, Queue, Submission};
use crate::attachment::Attachment;
use crate::command::Command;
use crate::error::Result;
use crate::kernel::{Grid, Kernel};
use crate::lock::{Mutex, Rank};

#[derive(Clone, Copy, Default)]
pub struct CommandBufferOptions {
    pub is_mutable: bool,
    /// The application has promised that no update adds work-groups to a launch.
    pub keeps_group_counts: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Recording,
    /// It is finalised, but a launch still lacks arguments.
    Incomplete,
    Executable,
}

/// What a recorded launch is made from. Nobody else holds the kernel, so its arguments stay.
#[derive(Clone)]
pub struct Recipe {
    pub kernel: Arc<Kernel>,
    pub grid: Grid,
}

/// A recorded launch that the application has a handle for.
pub struct MutableCommand {
    pub buffer: Weak<CommandBuffer>,
    /// The kernel object that it was recorded from.
    pub kernel: Arc<Kernel>,
    /// The `cl_mutable_dispatch_fields_khr` that may change.
    pub fields: u64,
    /// Its place among the buffer's commands.
    index: usize,
    /// It changes only while the buffer is locked.
    recipe: Mutex<Recipe>,
    pub attachment: Attachment,
}

impl MutableCommand {
    pub fn recipe(&self) -> Recipe {
        self.recipe.lock().clone()
    }
}

#[derive(Default)]
struct State {
    /// `None` for a launch that lacks arguments.
    recorded: Vec<Option<Command>>,
    mutable: Vec<Arc<MutableCommand>>,
    is_final: bool,
    /// What each enqueue call submits. An update replaces it, and so leaves runs in flight alone.
    steps: Option<Arc<[Command]>>,
}

pub struct CommandBuffer {
    state: Mutex<State>,
    pub options: CommandBufferOptions,
    pub attachment: Attachment,
    pub queue: Arc<Queue>,
}

impl CommandBuffer {
    pub fn new(queue: Arc<Queue>, options: CommandBufferOptions) -> Arc<Self> {
        let state = Mutex::new(Rank::CommandBuffer, State::default());
        Arc::new(Self { state, options, attachment: Attachment::default(), queue })
    }

    pub fn stage(&self) -> Stage {
        match &*self.state.lock() {
            State { steps: Some(_), .. } => Stage::Executable,
            State { is_final: true, .. } => Stage::Incomplete,
            _ => Stage::Recording,
        }
    }

    /// Returns the command's sync point. Those that it waits for must have been returned before.
    pub fn record(&self, command: Command, sync_points: &[u32]) -> Result<u32> {
        self.state.lock().add(Some(command), sync_points)
    }

    /// Records a launch that can be changed later. With `may_lack_arguments`, those can wait too.
    pub fn record_mutable(
        self: &Arc<Self>,
        (kernel, grid): (Arc<Kernel>, Grid),
        fields: u64,
        may_lack_arguments: bool,
        sync_points: &[u32],
    ) -> Result<(u32, Arc<MutableCommand>)> {
        let recipe = Recipe { kernel: kernel.duplicate()?, grid };
        let command = self.lower(&recipe, may_lack_arguments)?;
        let mut state = self.state.lock();
        let sync_point = state.add(command, sync_points)?;
        let mutable = Arc::new(MutableCommand {
            buffer: Arc::downgrade(self),
            kernel,
            fields,
            index: state.recorded.len() - 1,
            recipe: Mutex::leaf(recipe),
            attachment: Attachment::default(),
        });
        state.mutable.push(mutable.clone());
        Ok((sync_point, mutable))
    }

    fn lower(&self, recipe: &Recipe, may_lack_arguments: bool) -> Result<Option<Command>> {
        if may_lack_arguments && recipe.kernel.lacks_arguments() {
            return recipe.kernel.check_grid(self.queue.device(), &recipe.grid).map(|()| None);
        }
        Command::launch(self.queue.device(), &recipe.kernel, &recipe.grid).map(Some)
    }

    pub fn finalize(&self) -> Result<()> {
        let mut state = self.state.lock();
        ensure!(!state.is_final, CL_INVALID_OPERATION, "the command buffer was finalised before");
        state.steps = self.join(&state.recorded)?;
        state.is_final = true;
        if !self.options.is_mutable {
            state.recorded = Vec::new();
        }
        Ok(())
    }

    /// `None` if a launch lacks arguments.
    fn join(&self, recorded: &[Option<Command>]) -> Result<Option<Arc<[Command]>>> {
        let Some(commands) = recorded.iter().cloned().collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let ring = self.queue.ring;
        let mut steps =
            Command::join_for_replay(&commands, ring.longest_replay(), ring.gpu, ring.apertures())?;
        if steps.is_empty() {
            steps.push(Command::marker());
        }
        Ok(Some(steps.into()))
    }

    pub fn check_updatable(&self) -> Result<()> {
        ensure!(
            self.options.is_mutable,
            CL_INVALID_OPERATION,
            "the command buffer was created without CL_COMMAND_BUFFER_MUTABLE_KHR"
        );
        let is_final = self.stage() != Stage::Recording;
        ensure!(is_final, CL_INVALID_OPERATION, "the command buffer has not been finalised");
        Ok(())
    }

    /// Gives its launches new recipes, for later enqueue calls. After an error none has changed.
    pub fn update(&self, changes: Vec<(Arc<MutableCommand>, Recipe)>) -> Result<()> {
        self.check_updatable()?;
        let mut state = self.state.lock();
        let mut recorded = state.recorded.clone();
        for (command, recipe) in &changes {
            recorded[command.index] = self.lower(recipe, true)?;
        }
        state.steps = self.join(&recorded)?;
        state.recorded = recorded;
        for (command, mut recipe) in changes {
            // Dropping the old kernel takes a lock, so that must wait.
            std::mem::swap(&mut *command.recipe.lock(), &mut recipe);
        }
        Ok(())
    }

    /// `queue` has the context and device of the one that it was recorded for.
    pub fn enqueue(&self, queue: &Arc<Queue>, submission: Submission<'_>) -> Result<Arc<Event>> {
        let steps = self.state.lock().steps.clone();
        let Some((last, others)) = steps.as_ref().and_then(|steps| steps.split_last()) else {
            refuse!(
                CL_INVALID_OPERATION,
                "the command buffer has not been finalised, or a launch still lacks arguments"
            )
        };
        let enqueue_after = |previous: &Option<Arc<Event>>, step: Command, is_observed: bool| {
            let wait_list = previous.as_ref().map_or(submission.wait_list, std::slice::from_ref);
            queue.enqueue(step, Submission { wait_list, is_observed, ..submission })
        };
        // A signal times only its own packet, so a marker gives the start of the whole.
        let mut start = None;
        if queue.options.profiling {
            start = Some(enqueue_after(&None, Command::marker(), false)?);
        }
        let mut previous = start.clone();
        for step in others {
            previous = Some(enqueue_after(&previous, step.clone(), false)?);
        }
        let event = enqueue_after(&previous, last.clone(), submission.is_observed)?;
        if let Some(start) = start {
            event.count_from(start);
        }
        Ok(event)
    }
}

impl State {
    fn add(&mut self, command: Option<Command>, sync_points: &[u32]) -> Result<u32> {
        ensure!(!self.is_final, CL_INVALID_OPERATION, "the command buffer has been finalised");
        let Ok(own) = u32::try_from(self.recorded.len() + 1) else {
            refuse!(CL_OUT_OF_RESOURCES, "the command buffer is full")
        };
        ensure!(
            sync_points.iter().all(|point| (1..own).contains(point)),
            CL_INVALID_SYNC_POINT_WAIT_LIST_KHR,
            "a sync point is not from this command buffer"
        );
        self.recorded.push(command);
        Ok(own)
    }
}
