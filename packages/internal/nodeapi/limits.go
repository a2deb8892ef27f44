package nodeapi

import (
	"cmp"
	"fmt"
	"strings"

	"fastiov/packages/internal/rpc"
)

// The calls that concern the limits on starts.
const (
	// EnterStage returns when a sandbox that has its turn may begin a stage. It leaves the one before at once.
	EnterStage rpc.Method[StageRequest, rpc.Empty] = "EnterStage"
	// TryLimits puts limits in the place of the tuned ones, until the caller hangs up. The daemon hangs up if it stops.
	TryLimits rpc.StreamMethod[Limits] = "TryLimits"
	// LoadLimits ends any trial, reads the tuned limits again, and returns what is then in force.
	LoadLimits rpc.Method[rpc.Empty, LimitsInForce] = "LoadLimits"
)

// Stage is a part of a start that can have a limit. It has the name of its first stage in the timeline.
type Stage string

// A pod is in StageWhole throughout its turn, and in at most one of the others.
const (
	StageWhole  Stage = "starts"
	StageCNI    Stage = "cni"
	StageVMM    Stage = "vmm"
	StageSetup  Stage = "setup"
	StageCreate Stage = "create"
)

// Stages lists the whole, and then its parts in their order.
var Stages = [...]Stage{StageWhole, StageCNI, StageVMM, StageSetup, StageCreate}

// MaxLimit is more pods than any node holds, and so is no limit.
const MaxLimit = 65535

// StageRequest names the stage that a sandbox has come to.
type StageRequest struct {
	SandboxID string `json:"sandbox_id"`
	Stage     Stage  `json:"stage"`
}

// Limits say how many pods may be in each stage at once. 0 sets none.
type Limits struct {
	Starts int `json:"starts"`
	CNI    int `json:"cni"`
	VMM    int `json:"vmm"`
	Setup  int `json:"setup"`
	Create int `json:"create"`
}

// Of returns the limit of one of Stages.
func (l *Limits) Of(stage Stage) *int {
	return map[Stage]*int{StageWhole: &l.Starts, StageCNI: &l.CNI, StageVMM: &l.VMM, StageSetup: &l.Setup, StageCreate: &l.Create}[stage]
}

// Or takes from other each limit that l does not set.
func (l Limits) Or(other Limits) Limits {
	for _, stage := range Stages {
		*l.Of(stage) = cmp.Or(*l.Of(stage), *other.Of(stage))
	}
	return l
}

// Binding drops each stage's limit that is no tighter than that of the whole.
func (l Limits) Binding() Limits {
	for _, stage := range Stages[1:] {
		if *l.Of(stage) >= l.Starts {
			*l.Of(stage) = 0
		}
	}
	return l
}

// Check refuses a limit that is out of range.
func (l Limits) Check() error {
	for _, stage := range Stages {
		if limit := *l.Of(stage); limit < 0 || limit > MaxLimit {
			return fmt.Errorf("%s: %d is refused; accepted: 1 to %d, or 0 for none", stage, limit, MaxLimit)
		}
	}
	return nil
}

func (l Limits) String() string {
	var set []string
	for _, stage := range Stages {
		if limit := *l.Of(stage); limit > 0 && limit < MaxLimit {
			set = append(set, fmt.Sprint(stage, " ", limit))
		}
	}
	return cmp.Or(strings.Join(set, ", "), "none")
}

// LimitSource says where the limits that node.toml leaves open come from.
type LimitSource string

// node.toml can name the first three.
const (
	LimitsTuned   LimitSource = "tuned"
	LimitsDefault LimitSource = "default"
	LimitsNone    LimitSource = "none"
	LimitsOnTrial LimitSource = "trial"
)

// LimitsInForce is what the daemon admits pods by.
type LimitsInForce struct {
	Limits
	Source LimitSource `json:"source"`
	// Problem says why the tuned limits were passed over.
	Problem string `json:"problem"`
}

// Summary is for an operator.
func (l LimitsInForce) Summary() string {
	return fmt.Sprintf("%s (from node.toml, or else %s)", l.Limits, l.Source)
}
