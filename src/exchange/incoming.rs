//! The caller's request: reading it, and finding the conversation that it belongs to.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::Request;
use http::header::{AUTHORIZATION, CONTENT_LENGTH};
use http::request::Parts;
use tersec_backends::{Document, Framing, ReleasedKeys, Route, Trail};

use super::caller::Caller;
use super::exchanger::Exchanger;
use super::notices::{self, Notice};
use super::recent::Start;
use super::tally::Tally;
use super::wishes::Wishes;
use crate::context::{Annotations, Context};
use crate::read::prepared::Model;
use crate::state::log::{Missing, Origin, Search};

const SCORERS_IGNORED: &str =
    "a scorer that came with a request is not run; only the proxy's own settings can name one";

/// The request as it came, but for what the provider must not get or cannot know.
pub(super) struct CallerRequest {
    pub head: Parts,
    pub body: Bytes,
    /// When it was made.
    pub time: SystemTime,
    /// How it asks for the reply to be framed, once it has been read.
    pub framing: Option<Framing>,
    pub wishes: Wishes,
    /// The body without what a context has added to it, if one has.
    plain: Option<Bytes>,
}

/// A request that has been read, while its conversation is being looked for.
pub(super) struct Incoming {
    route: Route,
    trail: Trail,
    pub search: Search,
    document: Document,
    /// In shadow, its trail among the conversations that were compiled, if its model binds reasoning.
    compiled_trail: Option<Trail>,
    /// It is of such a conversation, whose history must go out as it did.
    pub is_bound: bool,
    /// Its reference to a reply on the server, if it has one, has been put right.
    is_linked: bool,
}

impl CallerRequest {
    pub fn new(mut head: Parts, body: Bytes, time: SystemTime) -> Self {
        for name in Caller::HEADERS {
            // A signature lists the headers that it covers.
            let signature = head.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
            if !signature.is_some_and(|signature| signature.contains(name)) {
                head.headers.remove(name);
            }
        }
        Self { head, body, time, framing: None, wishes: Wishes::default(), plain: None }
    }

    /// The request to send if it is not compiled.
    pub fn uncompiled(&self) -> Request<Bytes> {
        Request::from_parts(self.head.clone(), self.plain.as_ref().unwrap_or(&self.body).clone())
    }

    pub fn forget_body(&mut self) {
        self.body = Bytes::new();
        self.plain = None;
    }

    pub fn since_epoch(&self) -> Duration {
        self.time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
    }

    fn rewrite(&mut self, document: &Document) {
        self.body = document.to_json().into();
        self.head.headers.remove(CONTENT_LENGTH);
    }

    /// A provider would refuse what a context has added, should the request go out uncompiled.
    fn make_plain(&mut self, document: &Document, route: &Route) {
        if let Some(plain) = Annotations::plain(document, route.format) {
            self.plain = Some(plain.to_json().into());
            self.head.headers.remove(CONTENT_LENGTH);
        }
    }
}

impl Incoming {
    /// The error says why the request is sent as it is.
    pub fn read(
        request: &mut CallerRequest,
        route: Route,
        exchanger: &Exchanger,
        tally: &mut Tally,
    ) -> Result<Self, Notice> {
        let options = &exchanger.compiler.options;
        let text = str::from_utf8(&request.body).ok();
        let start = Start::of(&request.body);
        let recent = exchanger.recent.take(&start);
        let earlier = recent.as_ref().map(|(document, trail)| (document, trail));
        let nothing = Document::default();
        let known = earlier.map_or(&nothing, |(document, _)| document);
        let document = text.and_then(|text| Document::parse(text, known).ok());
        let named = document.as_ref().and_then(Document::model);
        let model = options.config.model.clone().or(named).or(route.model.clone()).unwrap_or_default();
        let model = Model::find(&model, route.format, &options.catalogue);
        let binds_reasoning = model.profile.binds_reasoning;
        tally.price_for(model, &options.catalogue);

        let sealed = notices::sealed(&request.head);
        let Some(mut document) = document.filter(|document| !Context::is_saved(document)) else {
            return Err(sealed.unwrap_or_else(notices::unreadable));
        };
        request.framing = route.framing(&document);
        request.make_plain(&document, &route);
        if let Some(notice) = sealed {
            return Err(notice);
        }
        request.wishes = Wishes::take(&mut request.head.headers);
        if !exchanger.runs_request_scorers && Annotations::remove_scorers(&mut document) {
            request.rewrite(&document);
            tally.warn(SCORERS_IGNORED);
        }
        if options.config.to.is_some_and(|to| to != route.format) {
            tally.warn("a reply comes in its request's format, so conversion (--to) is left out");
        }
        let trail_in = |namespace, earlier| {
            Trail::new(route.format, &request.head.uri, &request.head.headers, &document, namespace, earlier)
        };
        // A conversation that was only watched has sent other bytes than its state says.
        let trail = trail_in(if exchanger.shadow { "shadow" } else { "" }, earlier);
        let compiled_trail = if exchanger.shadow && binds_reasoning {
            Some(trail_in("", Some((&document, &trail))))
        } else {
            None
        };
        exchanger.recent.put(&start, document.clone(), trail.clone());
        let search = Search::new(Arc::clone(&exchanger.log));
        Ok(Self { route, trail, search, document, compiled_trail, is_bound: false, is_linked: false })
    }

    /// Where the turn starts from, or why the request is sent as it is. Call it again once what is missing is loaded.
    pub fn find(
        &mut self,
        request: &mut CallerRequest,
        exchanger: &Exchanger,
        session: Option<&str>,
    ) -> Result<Result<Origin, Notice>, Missing> {
        if !self.is_linked {
            self.link_to_server(request)?;
            self.is_linked = true;
        }
        if let Some(what) = self.route.obstacle(&request.head.uri, &self.document) {
            return Ok(Err(notices::unsupported(what)));
        }
        let mut origin = self.origin(request, exchanger)?;
        let Self { search, trail, document, route, .. } = self;
        search.join_session(
            &mut origin,
            session,
            trail,
            document,
            route.format,
            exchanger.held_out_share(),
        )?;
        search.find_uses(&mut origin, trail, request.since_epoch().as_secs())?;
        search.inherit(&mut origin, trail, document, route.format)?;
        Ok(Ok(origin))
    }

    /// Frees the rest, which holds what the store answered.
    pub fn into_parts(self) -> (Route, Trail, Document) {
        (self.route, self.trail, self.document)
    }

    /// Whether it asks, by a token alone, for the rest of a reply.
    pub fn continues_reply(&self) -> bool {
        self.route.token_holds_reply() && self.document.token(self.route.format).is_some()
    }

    fn origin(&mut self, request: &CallerRequest, exchanger: &Exchanger) -> Result<Origin, Missing> {
        let token = self.document.token(self.route.format);
        let released = ReleasedKeys::new(&self.trail, &request.head.uri, &request.head.headers);
        let own = self.search.origin(&self.trail, token.as_deref(), &released)?;
        if !own.as_ref().is_some_and(|origin| origin.is_current)
            && let Some(origin) = self.compiled_origin(request, token.as_deref())?
        {
            return Ok(origin);
        }
        if let Some(origin) = own {
            return Ok(origin);
        }
        let new = Origin::new(&self.trail, request.since_epoch().as_nanos(), exchanger.held_out_share());
        if self.trail.replies() == 0 || exchanger.shadow {
            return Ok(new);
        }
        self.search.whole_state(&self.document, self.route.format, new)
    }

    /// In shadow, the state of a conversation that was compiled before. From here on the request is one of that.
    fn compiled_origin(
        &mut self,
        request: &CallerRequest,
        token: Option<&str>,
    ) -> Result<Option<Origin>, Missing> {
        let Some(trail) = &self.compiled_trail else { return Ok(None) };
        let released = ReleasedKeys::new(trail, &request.head.uri, &request.head.headers);
        let origin =
            self.search.origin(trail, token, &released)?.filter(|origin| !origin.session.is_held_out);
        if origin.is_some() {
            self.trail = trail.clone();
            self.compiled_trail = None;
            self.is_bound = true;
        }
        Ok(origin)
    }

    /// A request that goes on from a reply on the server must name its last round, and answer its recalls.
    fn link_to_server(&mut self, request: &mut CallerRequest) -> Result<(), Missing> {
        let Some((member, id)) = self.route.previous(&self.document) else { return Ok(()) };
        let Some(reply) = self.search.server_reply(&self.trail, &id)? else { return Ok(()) };
        self.document.set(member, &reply.id);
        if !reply.answers.is_empty() {
            self.document.prepend(&reply.answers, self.route.format);
        }
        request.rewrite(&self.document);
        request.make_plain(&self.document, &self.route);
        Ok(())
    }
}
