package qport

import "context"

// Decision is an action that the server has been asked for.
type Decision struct {
	done   chan struct{}
	action string
	err    error
}

// Ready reports whether [Decision.Wait] would return at once.
func (d *Decision) Ready() bool {
	select {
	case <-d.done:
		return true
	default:
		return false
	}
}

// Wait returns the action when it arrives. It may be called again after its context has ended.
func (d *Decision) Wait(ctx context.Context) (string, error) {
	if !d.Ready() {
		select {
		case <-d.done:
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
	return d.action, d.err
}
