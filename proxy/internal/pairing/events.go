package pairing

// Events is what calls have found. The caller acts on it, and then calls Reset.
type Events[T comparable] struct {
	Replies    []Event[T]   // in the order of the input
	Deliveries []Delivery   // one for each stream in a reply to a read or a claim
	Unseen     []Request[T] // requests whose replies will not be seen
	Untracked  bool         // pairing has just been given up
}

// Reset empties e. It keeps a little memory, and no reference to the input.
func (e *Events[T]) Reset() {
	clear(e.Replies)
	clear(e.Unseen)
	clear(e.Deliveries)
	e.Deliveries = e.Deliveries[:0]
	e.Replies, e.Unseen, e.Untracked = e.Replies[:0], recycle(e.Unseen), false
}

// An Event is something in the replies that the caller has to count, report or edit.
type Event[T comparable] struct {
	Type     EventType
	Accepted bool // Redis surely knows the command: this is its own reply, and no error
	Request  Request[T]
	DB       int // the database that the reply comes from
	From, To int // the input that the caller may replace; From is NoEdit if it cannot
	Text     []byte
	Claims   *Claims
}

// NoEdit stands for the start of a reply that is not all there, or has been passed on in part.
const NoEdit = -1

// An EventType says what an [Event] is, and which of its fields count.
type EventType uint8

// The types of event.
const (
	Answered         EventType = iota // Request, which may be a run, has its reply; see Accepted
	Failed                            // the error Text answers Request, which is zero if Redis spoke first
	FirstWrite                        // a write has succeeded, so the server is a primary
	Claimed                           // Claims is complete; an annotation goes in at From
	NodeList                          // the reply to Request lists a cluster's nodes
	NotificationsOff                  // the server has agreed to what was sent for AskNotifications
	Replace                           // the client must get Text in the place of this input
	Gap                               // From lies between two replies
)
