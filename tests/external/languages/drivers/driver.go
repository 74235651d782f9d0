// Does what its standard input says, with the Go client. See ../driver.py.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"qport"
)

type command struct {
	qport.Step
	Do, Table, Learner, Label, Policy string
	Features                          map[string]json.RawMessage
	Actions                           []string
	Discount                          *float64
	Evaluate                          bool
	Seed                              *uint64
	Patience                          float64
	Games, Steps, Times               int
}

type result map[string]any

var (
	ctx    = context.Background()
	agent  *qport.Agent
	policy *qport.Policy
	asked  []*qport.Decision
)

func open(c command) (_ result, err error) {
	config := qport.Config{
		Actions: c.Actions, Learner: c.Learner, Label: c.Label, Evaluate: c.Evaluate, Seed: c.Seed,
		Settings: &qport.Settings{Discount: c.Discount},
		Patience: time.Duration(c.Patience * float64(time.Second)),
	}
	// A map forgets its order, so the tests name their features in alphabetical order.
	for _, name := range slices.Sorted(maps.Keys(c.Features)) {
		var count uint32
		var edges []float64
		if json.Unmarshal(c.Features[name], &count) == nil {
			config.Features = append(config.Features, qport.Count(name, count))
		} else if json.Unmarshal(c.Features[name], &edges) == nil {
			config.Features = append(config.Features, qport.Bins(name, edges...))
		} else {
			config.Features = append(config.Features, qport.Real(name))
		}
	}
	if agent, err = qport.Open(ctx, c.Table, config); err != nil {
		return nil, err
	}
	return result{"created": agent.Created, "transitions": agent.Transitions}, nil
}

func corridor(games, steps int) (_ result, err error) {
	started := time.Now()
	cells, decisions := make([]float64, games), make([]*qport.Decision, games)
	view := qport.Values{}
	for step := 0; step <= steps; step++ {
		for game := range games {
			report := qport.Step{Game: uint64(game), Features: view}
			if step > 0 {
				action, err := decisions[game].Wait(ctx)
				if err != nil {
					return nil, err
				}
				if report.Reward = -1; action == "right" {
					cells[game]++
				} else {
					cells[game] = max(0, cells[game]-1)
				}
			}
			view["cell"] = cells[game]
			if cells[game] == 8 {
				err = agent.End(report)
				cells[game], view["cell"], report.Reward = 0, 0, 0
			} else if step == steps {
				err = agent.Truncate(report)
			}
			if step < steps && err == nil {
				decisions[game], err = agent.Ask(report)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return result{"seconds": time.Since(started).Seconds()}, nil
}

func wait() (_ result, failure error) {
	actions := []string{}
	for _, decision := range asked {
		action, err := decision.Wait(ctx)
		actions, failure = append(actions, action), cmp.Or(failure, err)
	}
	asked = nil
	return result{"actions": actions, "unseen": agent.Unseen()}, failure
}

func choose(c command) (result, error) {
	values, _ := policy.Values(c.Step)
	chances, err := policy.Probabilities(c.Step)
	actions := make([]string, c.Times)
	for index := 0; index < c.Times && err == nil; index++ {
		actions[index], err = policy.Act(c.Step)
	}
	return result{"values": values, "probabilities": chances, "actions": actions}, err
}

func obey(c command) (_ result, err error) {
	c.Step.Features = qport.Values{}
	for name, raw := range c.Features {
		var value float64
		if json.Unmarshal(raw, &value) == nil {
			c.Step.Features[name] = value
		}
	}
	switch c.Do {
	case "open":
		return open(c)
	case "act":
		decision, err := agent.Ask(c.Step)
		if err == nil {
			asked = append(asked, decision)
		}
		return result{}, err
	case "end":
		return result{}, agent.End(c.Step)
	case "truncate":
		return result{}, agent.Truncate(c.Step)
	case "abandon":
		return result{}, agent.Abandon(c.Game)
	case "wait":
		return wait()
	case "corridor":
		return corridor(c.Games, c.Steps)
	case "load":
		policy, err = qport.LoadPolicy([]byte(c.Policy))
		return result{}, err
	case "choose":
		return choose(c)
	default:
		return result{}, agent.Close()
	}
}

func main() {
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for input.More() {
		var commands []command
		if err := input.Decode(&commands); err != nil {
			panic(err)
		}
		var results []result
		for _, c := range commands {
			done, err := obey(c)
			if refused, ok := errors.AsType[*qport.Error](err); ok {
				done = result{"error": refused.Message, "code": refused.Code, "reason": refused.Reason.String()}
			} else if err != nil {
				panic(err)
			}
			results = append(results, done)
		}
		if err := output.Encode(results); err != nil {
			panic(err)
		}
	}
}
