# What the modules that update a node share. offer_releases comes before them.
package FastIOV::Update;
use Mojo::Base 'FastIOV::Test', -signatures;
use testapi;

sub this_version ($self) { return $self->kept('versions')->{this} }
sub next_version ($self) { return $self->kept('versions')->{next} }
sub source ($self) { return 'http://127.0.0.1:8080/next' }

sub stage ($self, $flags = q{}) {
    my $said = $self->output_of("fastiovctl update apply $flags " . $self->source);
    $self->expect_text('staging', $said, $_) for '100%', $self->next_version . ' is staged';
    return;
}

sub await_login ($self, $version) { return $self->await("logged in to $version;") }

sub await_boot ($self, $version) {
    $self->await_login($version);
    $self->expect_running;
    return;
}

sub expect_slots ($self, $phase, @slots) {
    my $status = $self->json_of('fastiovctl update status --json');
    my $got = join ', ', $status->{phase}, map { "$_->{version} $_->{state}" } @{$status->{slots}};
    $self->expect_equal('the phase and the slots', $got, join ', ', $phase, @slots);
    return;
}

sub expect_sealed ($self) { return $self->expect_text('the check', $self->output_of('fastiovctl check'), 'is sealed in the TPM') }

sub node_state ($self) {
    return $self->output_of('sha256sum /etc/{machine-id,fastiov/node.toml,ssh/ssh_host_ed25519_key}; crictl images --quiet');
}

sub expect_state_kept ($self) { return $self->expect_equal('what the node keeps', $self->node_state, $self->kept('state')) }

1;
