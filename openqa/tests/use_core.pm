# The node has a core for one dedicated pod, which never leaves its guest to halt. A second is refused.
use Mojo::Base 'FastIOV::Test', -signatures;
use Mojo::JSON 'encode_json';

sub start_dedicated ($self) {
    my $script = 'ping -c 1 -W 120 198.18.0.1 >/dev/null || exit; n=0; while n=$((n + 1)); do echo $n; echo $n >>/count; sleep 1; done';
    my $request = encode_json({pods => 1, memory_mib => 96, handler => 'fastiov-dedicated', script => $script});
    return $self->json_of("echo '$request' | labtool burst")->[0];
}

sub run ($self, @) {
    $self->expect_text('the check', $self->output_of('fastiovctl check'), '1 cores free of 1');

    my $pod = $self->start_dedicated;
    $self->expect_equal('the failure of the first', $pod->{error} // q{}, q{});
    $self->expect_text('the failure of the second', $self->start_dedicated->{error} // q{}, 'not enough dedicated cores');
    my $exits = $self->json_of("fastiovctl exits --json --interval 5s $pod->{sandbox_id}");
    $self->expect_equal('its HLT exits', $exits->{since_start}{hlt}, 0);
    $self->expect_equal('it has other exits', $exits->{per_second}{total} > 0, 1);
    $self->expect_text('its processes', $self->output_of("fastiovctl inspect $pod->{sandbox_id}"), 'fastiov-agent');
    $self->keep(pod => $pod);
    return;
}

1;
