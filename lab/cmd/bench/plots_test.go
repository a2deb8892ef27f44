package main

import (
	"os"
	"strings"
	"testing"
)

func TestAnExperimentThatWasCutShortIsStillDrawn(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, e := range experiments {
		for _, bursts := range [][]measurement{nil, {burstOf("no-L", 1, 2)}} {
			if err := drawPlots(e.name, bursts); err != nil {
				t.Errorf("%s: %v", e.name, err)
			}
		}
	}
	for file, want := range map[string]string{"burst-cdf.svg": ">no-L<", "ablation.svg": ">open-reset and no-L<"} {
		if text, err := os.ReadFile(outputFolder + "/" + file); !strings.Contains(string(text), want) {
			t.Errorf("%s lacks %s: %v", file, want, err)
		}
	}
}
