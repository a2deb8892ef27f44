package health

import "fmt"

// needsNoVF is true of a machine that has no SR-IOV NIC, and whose node.toml asks only for software networks.
func (e Evidence) needsNoVF() bool {
	return len(e.Config.SoftwareNetworks) > 0 && len(e.Config.Pools) == 0 && len(e.Host.PFs()) == 0
}

// excuse passes a check of what only VFs need, on a node that does without.
func (e Evidence) excuse(check Check) Check {
	if !check.OK && e.needsNoVF() {
		check.OK, check.Detail = true, "not needed: this node has no SR-IOV NIC, and serves software networks"
	}
	return check
}

// networks is left out on a node that has none.
func (e Evidence) networks() []Check {
	if len(e.Networks) == 0 && e.NetworksErr == nil {
		return nil
	}
	var problems []string
	if e.NetworksErr != nil {
		problems = append(problems, e.NetworksErr.Error())
	}
	for _, network := range e.Networks {
		if network.Problem != "" {
			problems = append(problems, network.Name+": "+network.Problem)
		}
	}
	return []Check{verdict("networks", fmt.Sprintf("software networks: %d", len(e.Networks)), lines(problems))}
}
