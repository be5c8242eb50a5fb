//! Requests to the feed's own origin: retried for a few seconds, and never sent before the server allows.

use std::{
    path::Path,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use parking_lot::Mutex;
use ureq::http::StatusCode;
use url::Url;

use super::{
    auth::{Auth, signed},
    pace::{self, Limits},
    setback::Setback,
    transport::Transport,
};
use crate::{
    SourceError, Token, Wait,
    feed::{
        answer::Answer,
        halt::Halt,
        headers,
        profile::{Method, Profile, Requests},
        request::{Request, without_parameter},
        secret::Secrets,
    },
};

const RETRIES: u32 = 3;
const REDIRECTS: usize = 5;
/// How often a pause looks for a shutdown.
const NAP: Duration = Duration::from_millis(50);

/// What a client needs from whoever uses it.
pub struct Caller<'a> {
    pub token: Option<&'a Token>,
    /// Where tokens are kept for later runs.
    pub cache_dir: Option<&'a Path>,
    /// The wait that an earlier run was left with.
    pub wait: Option<Wait>,
    /// Keeps a wait for later runs.
    pub note_wait: &'a (dyn Fn(Wait) -> Result<(), SourceError> + Sync),
    /// Fails once the work is to be abandoned.
    pub check_cancelled: &'a (dyn Fn() -> Result<(), SourceError> + Sync),
}

pub struct Client<'a> {
    pub base: Url,
    pub secrets: Arc<Secrets>,
    requests: &'a Requests,
    auth: Auth<'a>,
    transport: Transport,
    caller: Caller<'a>,
    pace: Mutex<Pace>,
}

struct Pace {
    wait: Option<Wait>,
    /// The end of a pause that holds for later runs, and lets this one finish.
    backoff: Option<Timestamp>,
    /// The requests that may be under way together. Each refusal halves it.
    concurrency: usize,
    quota: Option<usize>,
}

impl<'a> Client<'a> {
    pub fn new(base: Url, profile: &'a Profile, caller: Caller<'a>) -> Result<Self, SourceError> {
        let (secrets, requests) = (Arc::default(), &profile.requests);
        let auth = Auth::new(profile, caller.token, caller.cache_dir, &secrets)?;
        let transport = Transport::new(&base, requests, secrets.clone())?;
        let pace = Pace { wait: caller.wait, backoff: None, concurrency: requests.concurrency, quota: None };
        Ok(Self { base, secrets, requests, auth, transport, caller, pace: pace.into() })
    }

    /// Resolves a URL that the server gave, and refuses one that would take the token elsewhere.
    pub fn link(&self, from: &Url, link: &str) -> Result<Url, SourceError> {
        let is_own =
            |url: &Url| url.origin() == self.base.origin() && url.username().is_empty() && url.password().is_none();
        match from.join(link) {
            // A link may repeat the token, and may end up in the log.
            Ok(url) if is_own(&url) => {
                Ok(self.requests.auth_parameter.as_ref().map(|name| without_parameter(&url, name)).unwrap_or(url))
            }
            Ok(url) => Err(SourceError::invalid(format!(
                "the server points to {}, but only plain URLs on the feed's own origin are followed; \
                 if the feed has moved, change `--source`",
                self.secrets.quote(&url.origin().ascii_serialization())
            ))),
            Err(error) => Err(SourceError::invalid(format!(
                "the server points to {}, which is not a URL: {error}",
                self.secrets.quote(link)
            ))),
        }
    }

    /// A request that the run depends on.
    pub fn ask(&self, request: &Request) -> Result<Answer, Halt> {
        let mut patience = Duration::from_secs(self.requests.patience_seconds.into());
        let (mut trouble, mut backoff, mut redirected) = (None, Duration::ZERO, None);
        for attempt in 0..=RETRIES {
            let pause = self.remaining_wait().max(backoff);
            let Some(left) = patience.checked_sub(pause) else { break };
            patience = left;
            self.sleep(pause)?;
            (trouble, backoff) = match self.ask_with_renewal(redirected.as_deref().unwrap_or(request)) {
                Ok(answer) => {
                    if !pause.is_zero() && trouble.is_some() {
                        self.pace.lock().wait.iter_mut().for_each(|wait| wait.streak = 0);
                    }
                    return Ok(answer);
                }
                Err(Setback::Final(error)) => return Err(error.into()),
                Err(Setback::Denied(what)) => {
                    let message = format!("{what}; put a valid token in the variable that `--token-env` names");
                    return Err(SourceError::unauthorised(message).into());
                }
                Err(Setback::Missing(what)) => {
                    return Err(SourceError::missing(format!("{what}; check the source's URL and `--profile`")).into());
                }
                Err(Setback::Conflict(what, asked)) => {
                    asked.map(|asked| self.note_wait(Some(asked))).transpose()?;
                    return Err(Halt::Moved(what));
                }
                Err(Setback::Passing(what)) => (Some(what), pace::pause_after(attempt)),
                Err(Setback::Busy(what, asked, then)) => {
                    self.note_wait(asked)?;
                    redirected = then.or(redirected);
                    (Some(what), Duration::ZERO)
                }
            };
        }
        Err(self.give_up(trouble).into())
    }

    /// A request that may turn out to be needless. It is not retried, and not sent during a wait.
    pub fn ask_ahead(&self, request: &Request) -> Result<Option<Answer>, SourceError> {
        match self.remaining_wait().is_zero().then(|| self.ask_once(request)) {
            Some(Ok(answer)) => Ok(Some(answer)),
            Some(Err(Setback::Busy(_, asked, _) | Setback::Conflict(_, asked @ Some(_)))) => {
                self.note_wait(asked).map(|()| None)
            }
            _ => Ok(None),
        }
    }

    /// One try, whose refusal is the caller's to deal with.
    pub fn ask_once(&self, request: &Request) -> Result<Answer, Setback> {
        self.follow(request, self.auth.token()?.as_deref())
    }

    /// How many requests may be under way together.
    pub fn concurrency(&self) -> usize {
        let pace = self.pace.lock();
        // Answers arrive in any order, so a quota that is nearly used up may be lower than the last one said.
        pace.quota.map_or(pace.concurrency, |quota| (quota / 2).clamp(1, pace.concurrency))
    }

    pub fn remaining_wait(&self) -> Duration {
        pace::remaining(self.pace.lock().wait, Timestamp::now())
    }

    /// Leaves later runs the pause that successful answers asked for.
    pub fn finish(&self) -> Result<(), SourceError> {
        let Pace { wait, backoff, .. } = *self.pace.lock();
        let until = backoff.filter(|until| wait.is_none_or(|wait| wait.until < *until));
        until.map_or(Ok(()), |until| (self.caller.note_wait)(Wait { until, streak: 0 }))
    }

    fn ask_with_renewal(&self, request: &Request) -> Result<Answer, Setback> {
        let token = self.auth.token()?;
        match self.follow(request, token.as_deref()) {
            Err(Setback::Denied(_)) if self.auth.replaces(token.as_deref()) => self.ask_once(request),
            outcome => outcome,
        }
    }

    /// Sends `request`, and follows its redirects.
    fn follow(&self, request: &Request, token: Option<&str>) -> Result<Answer, Setback> {
        // The query is left out: it is long, and a cursor would make one failure look like many.
        let name = self.secrets.quote(request.url.path());
        let (mut request, sent) = (request.clone(), Instant::now());
        for _ in 0..=REDIRECTS {
            let head = signed(&request, self.requests, token)?;
            let reply = match &request.body {
                Some(body) => self.transport.exchange(&name, head.map(|()| body.to_string()))?,
                None => self.transport.exchange(&name, head)?,
            };
            let is_unchanged = reply.status == StatusCode::NOT_MODIFIED && request.known_tag.is_some();
            if reply.status.is_success() || is_unchanged {
                self.observe(reply.limits)?;
                let answered_at = pace::server_time(&reply.headers, Timestamp::now());
                let asked_at = answered_at.checked_sub(sent.elapsed()).unwrap_or(answered_at);
                let body = if is_unchanged || request.method == Method::Head { b"null".into() } else { reply.body };
                let answer = Answer::new(name, request.url, reply.headers, body, asked_at, self.secrets.clone())?;
                return Ok(Answer { is_unchanged, ..answer });
            }
            let Some(location) = headers::raw(&reply.headers, "location").filter(|_| reply.status.is_redirection())
            else {
                return Err(self.transport.refusal(&name, &reply, &request.expired));
            };
            request.url = self.link(&request.url, &location)?;
            request.body.take_if(|_| reply.status == StatusCode::SEE_OTHER);
            if let Some(pause) = reply.limits.pause {
                let what = format!("{name} answered {} and asked for a pause", reply.status);
                return Err(Setback::Busy(what, Some(pause), Some(request.into())));
            }
        }
        Err(SourceError::invalid(format!("{name} redirects more than {REDIRECTS} times; check the source's URL"))
            .into())
    }

    /// Notes what a successful answer says about the requests after it.
    fn observe(&self, limits: Limits) -> Result<(), SourceError> {
        let is_used_up = limits.quota == Some(0);
        let backoff = limits.backoff.max(limits.pause).and_then(|pause| Timestamp::now().checked_add(pause).ok());
        let mut pace = self.pace.lock();
        (pace.quota, pace.backoff) = (limits.quota, pace.backoff.max(backoff));
        drop(pace);
        if is_used_up && limits.pause.is_some() { self.note_wait(limits.pause) } else { Ok(()) }
    }

    fn note_wait(&self, asked: Option<Duration>) -> Result<(), SourceError> {
        let (mut pace, now) = (self.pace.lock(), Timestamp::now());
        if pace::remaining(pace.wait, now).is_zero() {
            pace.concurrency = pace.concurrency.div_ceil(2);
        }
        let wait = pace::next_wait(pace.wait, asked, now);
        (self.caller.note_wait)(*pace.wait.insert(wait))
    }

    fn sleep(&self, pause: Duration) -> Result<(), SourceError> {
        let end = Instant::now() + pause;
        while let Some(left) = end.checked_duration_since(Instant::now()).filter(|left| !left.is_zero()) {
            (self.caller.check_cancelled)()?;
            thread::sleep(left.min(NAP));
        }
        (self.caller.check_cancelled)()
    }

    fn give_up(&self, trouble: Option<String>) -> SourceError {
        let what = trouble.unwrap_or("the server asked for a pause".into());
        let when = match self.pace.lock().wait.filter(|wait| wait.until > Timestamp::now()) {
            // Rounded up, so that whoever comes back at that time is not early.
            Some(wait) => format!("after {:.0}", wait.until.checked_add(Duration::from_secs(1)).unwrap_or(wait.until)),
            None => "later".into(),
        };
        SourceError::unavailable(format!("{what}; try again {when}"))
    }
}
