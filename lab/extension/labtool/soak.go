package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"fastiov/lab/internal/burst"
)

const (
	soakRounds  = 5
	podsPerKill = 8
	// The daemons are killed in this round alone, so that the later ones show whether they grow.
	daemonsRound = 2
)

// soakRound is a fifth of the pods. Its usage is of the node with no pods, afterwards.
type soakRound struct {
	Pods          int              `json:"pods"`
	Kills         map[string]int   `json:"kills"`
	Failures      []string         `json:"failures"`
	MedianSeconds float64          `json:"median_ready_s"`
	Usage         map[string]usage `json:"usage"`
}

type usage struct {
	PID         int `json:"pid"`
	Descriptors int `json:"descriptors"`
	AnonKiB     int `json:"anonymous_kib"`
}

func soak(ctx context.Context, runtime cri.RuntimeServiceClient, podsText, placesText string) (rounds []soakRound, _ error) {
	pods, _ := strconv.Atoi(podsText)
	places, _ := strconv.Atoi(placesText)
	if least := soakRounds * (places + podsPerKill); places < 1 || pods < least {
		return nil, fmt.Errorf("a soak needs a place or more, and for %d places %d pods or more", places, least)
	}
	logs, err := watchLogs()
	if err != nil {
		return nil, err
	}
	defer logs.watcher.Close()
	random := rand.New(rand.NewPCG(1, 2))
	for number := 1; number <= soakRounds; number++ {
		victims := []string{"qemu", "virtiofsd", "shim"}
		if number == daemonsRound {
			victims = []string{"daemon", "containerd"}
		}
		round := soakRound{Pods: pods / soakRounds, Kills: map[string]int{}, Failures: []string{}}
		if err := round.run(ctx, runtime, logs, places, func() { round.killAny(random, victims) }); err != nil {
			return rounds, err
		}
		round.Usage = map[string]usage{"daemon": usageOf("daemon"), "containerd": usageOf("containerd")}
		rounds = append(rounds, round)
	}
	return rounds, nil
}

func (r *soakRound) run(ctx context.Context, runtime cri.RuntimeServiceClient, logs *logs, places int, strike func()) error {
	var pods errgroup.Group
	var lock sync.Mutex
	var seconds []float64
	pods.SetLimit(places)
	for i := range r.Pods {
		pods.Go(func() error {
			sample := burst.Sample{Name: fmt.Sprint("soak-", i)}
			err := startPod(ctx, runtime, logs, pingingPod, time.Now(), &sample)
			lock.Lock()
			if err != nil {
				r.Failures = append(r.Failures, err.Error())
			} else {
				seconds = append(seconds, sample.ReadySeconds)
			}
			lock.Unlock()
			return removeNamed(ctx, runtime, sample.Name)
		})
		if i >= places && i%podsPerKill == 0 {
			strike()
		}
	}
	if err := pods.Wait(); err != nil || len(seconds) == 0 {
		return errors.Join(errors.New("a pod could not be removed, or none started"), err)
	}
	slices.Sort(seconds)
	r.MedianSeconds = seconds[len(seconds)/2]
	return nil
}

// killAny kills one of the victims, of any pod that has it.
func (r *soakRound) killAny(random *rand.Rand, victims []string) {
	victim := victims[random.IntN(len(victims))]
	time.Sleep(time.Duration(random.Int64N(int64(time.Second))))
	sandboxes, _ := filepath.Glob(timelines + "/*")
	for _, i := range random.Perm(len(sandboxes)) {
		if kill(victim, filepath.Base(sandboxes[i])) == nil {
			r.Kills[victim]++
			return
		}
	}
}

var anonymousMemory = regexp.MustCompile(`RssAnon:\s*(\d+)`)

func usageOf(daemon string) (u usage) {
	for _, u.PID = range processesOf(daemon, "") {
		descriptors, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", u.PID))
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", u.PID))
		if match := anonymousMemory.FindSubmatch(status); match != nil {
			u.Descriptors = len(descriptors)
			u.AnonKiB, _ = strconv.Atoi(string(match[1]))
		}
	}
	return u
}
