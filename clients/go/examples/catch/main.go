// A basket learns to catch falling fruit, in sixteen goroutines that share one agent.
// Start qport-server, then: go run ./examples/catch
package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"qport"
)

const (
	width   = 7
	height  = 8
	baskets = 16
)

var moves = map[string]int{"left": -1, "stay": 0, "right": 1}

// drop plays one episode, and reports whether the fruit was caught.
func drop(ctx context.Context, agent *qport.Agent, game uint64) (bool, error) {
	basket, fruit := rand.IntN(width), rand.IntN(width)
	for above := height - 1; above >= 0; above-- {
		legal := []string{"stay"}
		if basket > 0 {
			legal = append(legal, "left")
		}
		if basket < width-1 {
			legal = append(legal, "right")
		}
		view := qport.Values{"basket": float64(basket), "fruit": float64(fruit), "above": float64(above)}
		action, err := agent.Act(ctx, qport.Step{Game: game, Features: view, Legal: legal})
		if err != nil {
			return false, err
		}
		basket += moves[action]
	}
	miss := float64(max(basket-fruit, fruit-basket))
	ending := qport.Step{Game: game, Reward: 1 - miss, Figures: qport.Values{"miss": miss}}
	return miss == 0, agent.End(ending)
}

// play drops some fruit on each basket, and returns the percentage caught.
func play(each int, evaluate bool) int {
	ctx := context.Background()
	agent, err := qport.Open(ctx, "catch", qport.Config{
		Features: []qport.Feature{
			qport.Count("basket", width), qport.Count("fruit", width), qport.Count("above", height),
		},
		Actions:  []string{"left", "stay", "right"},
		Learner:  "planner",
		Evaluate: evaluate,
	})
	check(err)
	var caught atomic.Int64
	var games sync.WaitGroup
	for game := range uint64(baskets) {
		games.Go(func() {
			for range each {
				hit, err := drop(ctx, agent, game)
				check(err)
				if hit {
					caught.Add(1)
				}
			}
		})
	}
	games.Wait()
	check(agent.Close())
	return 100 * int(caught.Load()) / (each * baskets)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	log.SetFlags(0)
	fmt.Printf("The first 64 drops: %d%% caught.\n", play(4, false))
	play(100, false)
	fmt.Printf("After 1,600 more: %d%% caught.\n", play(25, true))
}
