# All pods are asked for at once, and nothing is tried twice. Each is ready when the peer has answered it.
use Mojo::Base 'FastIOV::Test', -signatures;
use FastIOV::Machine qw(pod_count pod_memory_mib);
use List::Util qw(max sum);
use Mojo::JSON 'encode_json';
use testapi;

sub available_mib ($self) { return $self->output_of(q{sed -n 's/^MemAvailable: *\([0-9]*\) kB/\1/p' /proc/meminfo}) / 1024 }

sub run ($self, @) {
    my $request = encode_json({pods => pod_count(), memory_mib => pod_memory_mib(), script => 'ping -c 1 -W 120 198.18.0.1 >/dev/null && echo ready'});
    my $before = $self->available_mib;
    my $pods = $self->json_of("echo '$request' | labtool burst");
    $self->keep(pods => $pods);
    $self->expect_equal('failures', join("\n", map { "$_->{name}: $_->{error}" } grep { $_->{error} } @{$pods}), q{});

    my %figures = (
        %{$self->kept('figures')},
        pods => scalar @{$pods},
        mean_sandbox_s => sum(map { $_->{sandbox_s} } @{$pods}) / @{$pods},
        mean_ready_s => sum(map { $_->{ready_s} } @{$pods}) / @{$pods},
        last_ready_s => max(map { $_->{ready_s} } @{$pods}),
        overhead_mib_per_pod => ($before - $self->available_mib) / @{$pods},
    );
    $self->keep(figures => \%figures);
    record_info('figures', join "\n", map { sprintf '%s: %.1f', $_, $figures{$_} } sort keys %figures);
    return;
}

1;
