//! What work has to say to the person who waits for it. Libraries send messages, and never print.

#[derive(Clone)]
pub enum Message {
    /// What is being done, or has been.
    Info(String),
    /// Something that the user should know, and that is no failure.
    Note(String),
    /// Something is amiss, and the work goes on without it.
    Warning(String),
    /// How far long work has come. It stands until the next message.
    Status(Status),
    /// What a command has added to its log, for a user who has asked to see that.
    Output(String),
}

#[derive(Clone, Default)]
pub struct Status {
    /// Such as "verifying the store".
    pub title: String,
    pub done: u64,
    /// Zero if it is not known.
    pub total: u64,
    /// `done` and `total` count the bytes of a download, which is shown at once, as a bar.
    pub is_download: bool,
    /// Such as the last line of a log.
    pub detail: String,
}

pub trait MessageSink {
    fn on_message(&mut self, message: Message);

    fn inform(&mut self, text: &str) {
        self.on_message(Message::Info(text.into()));
    }

    fn warn(&mut self, text: &str) {
        self.on_message(Message::Warning(text.into()));
    }
}

impl<F: FnMut(Message)> MessageSink for F {
    fn on_message(&mut self, message: Message) {
        self(message);
    }
}
