package qport

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "qport/gen/qport/v1"
)

const (
	maxInFlight = 4
	maxWaiting  = 131_072
	nearReply   = 2 * time.Millisecond
	tick        = 100 * time.Millisecond
)

// stream delivers entries in order and exactly once, over as many Play calls as that takes.
type stream struct {
	connection *connection
	schema     *schema
	header     *pb.PlayRequest      // The fields that are read from a call's first message.
	table      *pb.OpenTableRequest // Asks for a new client id.
	ctx        context.Context
	cancel     context.CancelFunc

	mu            sync.Mutex
	changed       *sync.Cond
	clientID      uint64   // 0 once the server has forgotten it.
	batches       []*batch // Unanswered, oldest first.
	written       int      // How many of them are on the current call.
	waiting       int
	sequence      uint64
	running       map[*episode]struct{}
	unseen        int
	near          bool // A reply has come within nearReply.
	silence       time.Duration
	lastBreak     string
	closing       bool
	failure       error
	refusedEnding error // Nobody waits for an ending, so the next call reports this.
}

func (s *stream) start() {
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.changed = sync.NewCond(&s.mu)
	s.running = map[*episode]struct{}{}
	s.lastBreak = "it did not reply"
	go s.run()
	go s.watch()
}

// ready says why the stream cannot take another entry, if it cannot. The caller holds mu.
func (s *stream) ready() error {
	switch err := s.report(); {
	case err != nil:
		return err
	case s.closing:
		return outOfTurn("this agent is closed")
	case s.waiting >= maxWaiting:
		return pastLimit("131,072 calls are waiting for the server. Wait for some before making more")
	}
	return nil
}

func (s *stream) report() error {
	err := cmp.Or(s.failure, s.refusedEnding)
	s.refusedEnding = nil
	return err
}

// submit queues an entry, apart from the calls before it if asked. The caller holds mu.
func (s *stream) submit(e *entry, apart bool) {
	s.waiting++
	if last := len(s.batches) - 1; last >= s.written && !apart && !s.batches[last].inDoubt && s.batches[last].add(e) {
		return
	}
	s.sequence++
	fresh := &batch{sequence: s.sequence, done: make(chan struct{})}
	fresh.add(e)
	s.batches = append(s.batches, fresh)
	s.changed.Broadcast()
}

func (s *stream) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closing = true
	s.changed.Broadcast()
	for s.ctx.Err() == nil {
		s.changed.Wait()
	}
	return s.report()
}

// run makes one Play call after another, for as long as there is something to send.
func (s *stream) run() {
	for first := s.next(s.ctx, true); first != nil; first = s.next(s.ctx, true) {
		for why := s.play(first); why != nil; why = s.register() {
			s.broke(why)
			time.Sleep(tick)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop(nil)
}

// play returns when its call ends, with the reason.
func (s *stream) play(first *pb.PlayRequest) *Error {
	ctx, cancel := context.WithCancel(s.ctx)
	var sender sync.WaitGroup
	defer sender.Wait()
	defer cancel()
	context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.changed.Broadcast()
	})
	call, err := pb.NewLearnerServiceClient(s.connection).Play(s.connection.authorized(ctx))
	if err != nil {
		return callError(err, nil)
	}
	sender.Go(func() {
		// When sending fails, Recv says why.
		for request := first; request != nil && call.Send(request) == nil; {
			request = s.next(ctx, false)
		}
		_ = call.CloseSend()
	})
	for {
		reply, err := call.Recv()
		if err != nil {
			return callError(err, call.Trailer())
		}
		s.answer(reply)
	}
}

// next waits for a request that may be sent. It returns nil when there will be no more.
func (s *stream) next(ctx context.Context, first bool) *pb.PlayRequest {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ctx.Err() != nil || !s.mayWrite() {
		if ctx.Err() != nil || s.closing && len(s.batches) == 0 {
			return nil
		}
		s.changed.Wait()
	}
	request := s.batches[s.written].request(s.schema, s.clientID)
	s.batches[s.written].sentAt = time.Now()
	s.written++
	if first {
		proto.Merge(request, s.header)
		if len(s.running) > 0 {
			request.Resume = runningGames(slices.Collect(maps.Keys(s.running)), s.schema)
		}
	}
	return request
}

// mayWrite holds the newest batch back for the last reply of a near server: that wait is short,
// and one full request costs the server less than several small ones.
func (s *stream) mayWrite() bool {
	ready := len(s.batches)
	if s.near && s.written > 0 {
		ready--
	}
	return s.written < min(ready, maxInFlight)
}

func (s *stream) answer(reply *pb.PlayResponse) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.written == 0 {
		return
	}
	answered := s.batches[0]
	s.batches = s.batches[1:]
	s.written--
	s.waiting -= len(answered.entries)
	s.silence = 0
	s.near = s.near || time.Since(answered.sentAt) < nearReply
	s.unseen += int(reply.Unseen)
	for _, refusal := range reply.Refusals {
		answered.entries[refusal.Entry].err = refusedEntry(refusal)
	}
	for index, e := range answered.entries {
		if e.episode.waitingIn == answered {
			e.episode.waitingIn = nil
		}
		if e.ending != running {
			delete(s.running, e.episode)
			s.refusedEnding = cmp.Or(s.refusedEnding, e.err)
		} else if e.err == nil {
			s.advance(e, reply.Actions[index])
		}
	}
	close(answered.done)
	if len(s.batches) > 0 || s.closing {
		s.changed.Broadcast()
	}
}

func (s *stream) advance(e *entry, action uint32) {
	episode := e.episode
	if episode.started {
		episode.score += e.reward
		episode.steps++
	} else {
		s.running[episode] = struct{}{}
	}
	episode.started, episode.seen, episode.action = true, e.seen, action
	e.action = s.schema.actions[action]
}

func (s *stream) broke(why *Error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case why.Code == codes.Unavailable:
		for _, b := range s.batches[:s.written] {
			b.inDoubt = true
		}
	case why.Reason == pb.Reason_REASON_CLIENT_FORGOTTEN && s.written > 0 && !s.batches[0].inDoubt:
		s.clientID = 0
	default:
		s.stop(why)
	}
	if s.closing && len(s.batches) == 0 {
		s.stop(nil)
	}
	s.written, s.lastBreak = 0, why.Message
}

// register gets a new client id if one is needed. It runs between calls, when nothing else reads the id.
func (s *stream) register() *Error {
	if s.clientID != 0 || s.ctx.Err() != nil {
		return nil
	}
	opened, why := s.connection.openTable(s.ctx, s.table)
	s.clientID = opened.GetClientId()
	return why
}

// watch counts silence in ticks, so that time spent in a debugger or asleep is not held against
// the server.
func (s *stream) watch() {
	for s.ctx.Err() == nil {
		time.Sleep(tick)
		s.mu.Lock()
		if s.waiting > 0 || s.closing {
			s.silence += tick
		}
		if patience := s.connection.patience; s.silence > patience && s.waiting > 0 {
			message := fmt.Sprintf("the qport server at %s has been away for %v. Everything that it answered is stored. "+
				"Start it again and open a new agent (%s)", s.connection.server, patience, s.lastBreak)
			s.stop(&Error{Code: codes.Unavailable, Message: message})
		} else if s.silence > patience {
			s.stop(nil)
		}
		s.mu.Unlock()
	}
}

// stop ends the stream for good, and fails whatever is waiting. The caller holds mu.
func (s *stream) stop(failure error) {
	if s.ctx.Err() != nil {
		return
	}
	for _, b := range s.batches {
		for _, e := range b.entries {
			e.err = failure
		}
		close(b.done)
	}
	s.failure, s.batches, s.written = failure, nil, 0
	s.cancel()
	_ = s.connection.Close()
	s.changed.Broadcast()
}
