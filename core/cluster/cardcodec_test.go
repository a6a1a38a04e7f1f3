package cluster

import (
	"encoding/hex"
	"reflect"
	"strings"
	"testing"

	"exo/core/codec"
)

func TestKindsKeepTheirStoredEncoding(t *testing.T) {
	const named, sized = "01616d", "06000900" // Model "m", and no bytes or layers.
	for want, card := range map[string]Card{
		"a3" + named + sized:                                                    {Model: "m"},
		"a5" + named + sized + "12f513f5":                                       {Model: "m", Kind: EmbeddingModel, Thinks: true},
		"a4" + named + sized + "181ef5":                                         {Model: "m", Kind: MultimodalModel},
		"a4" + named + sized + "1821f5":                                         {Model: "m", Kind: VisionTower},
		"a4" + named + "0368" + hex.EncodeToString([]byte(FluxDev)) + sized:     {Model: "m", Kind: ImageGenerator, Family: FluxDev},
		"a4" + named + "036c" + hex.EncodeToString([]byte(FluxKontext)) + sized: {Model: "m", Kind: ImageEditor, Family: FluxKontext},
	} {
		if got := hex.EncodeToString(codec.Marshal(card)); got != want {
			t.Errorf("kind %q encodes as %s, want %s", card.Kind, got, want)
		}
		var decoded Card
		data, _ := hex.DecodeString(want)
		if err := codec.Unmarshal(data, &decoded); err != nil || !reflect.DeepEqual(decoded, card) {
			t.Errorf("kind %q decodes as %+v: %v", card.Kind, decoded, err)
		}
	}
}

func TestAnUnknownKindOrFormatIsRefused(t *testing.T) {
	for want, card := range map[string]Card{
		`unknown kind "x"`: {Model: "m", Bytes: 1, Layers: 1, Kind: "x"},
		`format "x"`:       {Model: "m", Bytes: 1, Layers: 1, Format: "x"},
	} {
		if err := card.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
